package session

import (
	"time"

	"google.golang.org/protobuf/proto"

	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
	"github.com/heddle-run/heddle/runner/internal/retry"
)

// toolsInterval is how often the tools' files are looked at.
const toolsInterval = 3 * time.Second

func (s *session) watchTools() {
	for retry.Sleep(s.online, toolsInterval) {
		s.Host.Tools.Refresh(s.online, time.Now())
		if s.online.Err() == nil {
			s.noteTools()
		}
	}
}

// noteTools tells the log and the controller if the tools have changed.
func (s *session) noteTools() {
	report := s.Host.Tools.Report()
	s.mu.Lock()
	defer s.mu.Unlock()
	if proto.Equal(report, s.tools) {
		return
	}
	var offered []string
	for _, tool := range report.GetTools() {
		offered = append(offered, tool.GetName())
	}
	s.Host.Logger.Info("offering tools", "tools", offered)
	for _, tool := range report.GetBrokenTools() {
		s.Host.Logger.Warn("a tool is not offered", "tool", tool.GetName(), "error", tool.GetProblem())
	}
	s.tools = report
	s.sendTools()
}

// sendTools needs the lock.
func (s *session) sendTools() {
	s.outgoing.push(&heddlev1.AttachRequest{Message: &heddlev1.AttachRequest_ToolsChanged{ToolsChanged: s.tools}})
}
