package gitea

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/heddle-run/heddle/internal/dev/e2e/rig"
)

// FailJob plays a runner of Gitea Actions. It takes the repository's next job that runs on
// "test", runs nothing, and fails it with a log.
func (r *Repo) FailJob(log string) {
	r.t.Helper()
	var registration struct{ Token string }
	r.Call(r.Owner, "POST", "/actions/runners/registration-token", nil, &registration)
	var joined struct{ Runner struct{ UUID, Token string } }
	call := func(method string, body object, answer any) {
		r.t.Helper()
		text, _ := json.Marshal(body)
		request, err := http.NewRequest(http.MethodPost, r.server.URL+"/api/actions/runner.v1.RunnerService/"+method,
			bytes.NewReader(text))
		rig.Check(r.t, err)
		request.Header.Set("Content-Type", "application/json")
		request.Header.Set("X-Runner-UUID", joined.Runner.UUID)
		request.Header.Set("X-Runner-Token", joined.Runner.Token)
		response, err := http.DefaultClient.Do(request)
		rig.Check(r.t, err)
		defer response.Body.Close()
		if text, err = io.ReadAll(response.Body); err != nil || response.StatusCode != http.StatusOK {
			r.t.Fatalf("%s: %s, %v: %s", method, response.Status, err, text)
		}
		rig.Check(r.t, json.Unmarshal(text, answer))
	}
	call("Register", object{"name": "test", "token": registration.Token, "labels": []string{"test"}}, &joined)
	var fetched struct{ Task struct{ ID string } }
	for deadline := time.Now().Add(startTimeout); fetched.Task.ID == ""; time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			r.t.Fatal("Gitea has no job for a runner")
		}
		call("FetchTask", object{}, &fetched)
	}
	var rows []object
	for line := range strings.SplitSeq(log, "\n") {
		rows = append(rows, object{"time": time.Now(), "content": line})
	}
	call("UpdateLog", object{"taskId": fetched.Task.ID, "rows": rows, "noMore": true}, &object{})
	state := object{"id": fetched.Task.ID, "result": "RESULT_FAILURE", "stoppedAt": time.Now()}
	call("UpdateTask", object{"state": state}, &object{})
}
