package session

import (
	"time"

	"google.golang.org/protobuf/proto"

	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
	"github.com/heddle-run/heddle/runner/internal/retry"
)

// toolsInterval is how often the tools' files are looked at.
const toolsInterval = 3 * time.Second

func (d *session) watchTools() {
	for retry.Sleep(d.online, toolsInterval) {
		if d.Host.Tools.Refresh(d.online, time.Now()); d.online.Err() == nil {
			d.noteTools()
		}
	}
}

// noteTools tells the log and the controller if the tools have changed.
func (d *session) noteTools() {
	report := d.Host.Tools.Report()
	d.mu.Lock()
	defer d.mu.Unlock()
	if proto.Equal(report, d.tools) {
		return
	}
	var offered []string
	for _, tool := range report.GetTools() {
		offered = append(offered, tool.GetName())
	}
	d.Host.Logger.Info("offering tools", "tools", offered)
	for _, tool := range report.GetBrokenTools() {
		d.Host.Logger.Warn("a tool is not offered", "tool", tool.GetName(), "error", tool.GetProblem())
	}
	d.tools = report
	d.sendTools()
}

// sendTools needs the lock.
func (d *session) sendTools() {
	d.outgoing.push(&heddlev1.AttachRequest{Message: &heddlev1.AttachRequest_ToolsChanged{ToolsChanged: d.tools}})
}
