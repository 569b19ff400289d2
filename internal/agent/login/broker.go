package login

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"time"

	"github.com/gofrs/flock"
)

// refreshPatience bounds one refresh, and the wait for others before it.
const refreshPatience = time.Minute

// Broker stands in for the token server of a tool that can be pointed at another. It passes on
// the tool's own request, one at a time among all the user's runners, and saves the answer on the
// host at once. A launch that comes later gets that answer.
type Broker struct {
	file             File
	tokenURL, ownURL string
	transport        http.RoundTripper
	server           *http.Server
	stopped          chan struct{}
}

// StartBroker listens on loopback, for the first tokens in a file. It returns nil if there are none.
func StartBroker(file File, tokenURL string, transport http.RoundTripper) (*Broker, error) {
	if file.grants(parse(file.read())) == nil {
		return nil, nil
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, fmt.Errorf("listen for the refresh of the tool's login: %w", err)
	}
	path := "/" + rand.Text() // Whoever knows it gets the tokens.
	b := &Broker{
		file:      file,
		tokenURL:  tokenURL,
		transport: transport,
		ownURL:    "http://" + listener.Addr().String() + path,
		stopped:   make(chan struct{}),
	}
	routes := http.NewServeMux()
	routes.HandleFunc("POST "+path, b.serve)
	b.server = &http.Server{Handler: routes, ErrorLog: log.New(io.Discard, "", 0), ReadTimeout: refreshPatience}
	go func() {
		defer close(b.stopped)
		_ = b.server.Serve(listener) // It ends with Close; any other end shows as a failed refresh.
	}()
	return b, nil
}

// URL takes the place of the token server's.
func (b *Broker) URL() string { return b.ownURL }

// Close waits for a refresh that is under way, whose answer would otherwise be lost.
func (b *Broker) Close() {
	ctx, cancel := context.WithTimeout(context.Background(), refreshPatience)
	defer cancel()
	_ = b.server.Shutdown(ctx) // The next line ends what is left.
	_ = b.server.Close()
	<-b.stopped
}

func (b *Broker) serve(w http.ResponseWriter, call *http.Request) {
	body, _ := io.ReadAll(io.LimitReader(call.Body, maxLoginBytes)) // A part of one does not parse.
	question := parse(body)
	if question["grant_type"] != "refresh_token" {
		http.Error(w, "Heddle passes on only the refresh of a login", http.StatusBadRequest)
		return
	}
	waiting, cancel := context.WithTimeout(call.Context(), refreshPatience)
	defer cancel()
	turn := flock.New(b.file.Path + turnSuffix)
	defer turn.Close()
	if _, err := turn.TryLockContext(waiting, lockPause); err != nil && waiting.Err() != nil {
		http.Error(w, "another task is still refreshing the login", http.StatusServiceUnavailable)
		return
	}
	status, answer := b.refresh(call, question)
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_, _ = w.Write(answer) // The host has the tokens, even if the tool is gone.
}

func (b *Broker) refresh(call *http.Request, question document) (status int, answer []byte) {
	current, found := b.current()
	if !found {
		return http.StatusUnauthorized, failure("the user has logged out")
	}
	if question["refresh_token"] != current.refresh() && !current.endsWithin(dueBefore, time.Now()) {
		return http.StatusOK, current.asAnswer()
	}
	question["refresh_token"] = current.refresh()
	status, answer, err := b.redeem(call, question)
	if err != nil {
		return http.StatusBadGateway, failure(err.Error())
	}
	if status == http.StatusOK {
		// If this fails, so does the writing back of the launch's copy, which is reported.
		_ = b.file.replaceTokens(current, current.refreshedBy(parse(answer)))
	} else if latest, found := b.current(); found && !latest.sameTokens(current) {
		return http.StatusOK, latest.asAnswer() // The user's own tool was quicker.
	}
	return status, answer
}

func (b *Broker) current() (_ grant, found bool) {
	grants := b.file.grants(parse(b.file.read()))
	if grants == nil {
		return grant{}, false
	}
	return grants[0], true
}

// redeem goes on even if the tool is killed, since the token is spent either way.
func (b *Broker) redeem(call *http.Request, question document) (status int, answer []byte, _ error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(call.Context()), refreshPatience)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, b.tokenURL, bytes.NewReader(question.encode()))
	if err != nil {
		return 0, nil, err
	}
	request.Header = call.Header.Clone()
	request.Header.Del("Accept-Encoding")
	request.Close = true
	response, err := b.transport.RoundTrip(request) // It follows no redirect.
	if err != nil {
		return 0, nil, fmt.Errorf("%s is unreachable: %w", request.URL.Host, err)
	}
	defer response.Body.Close()
	answer, err = io.ReadAll(io.LimitReader(response.Body, maxLoginBytes))
	return response.StatusCode, answer, err
}

// oauthNames maps the names in a token server's answer to those in a file.
func (t Tokens) oauthNames() map[string]string {
	return map[string]string{"access_token": t.Access, "refresh_token": t.Refresh, "id_token": t.ID}
}

func (g grant) asAnswer() []byte {
	answer := document{}
	for name, field := range g.format.oauthNames() {
		answer[name] = g.get(field)
	}
	return answer.encode()
}

// refreshedBy returns a copy of g with the tokens of a server's answer.
func (g grant) refreshedBy(answer document) grant {
	g.fields = parse(g.fields.encode())
	for name, field := range g.format.oauthNames() {
		g.set(field, answer[name])
	}
	g.set(g.format.Stamp, time.Now().UTC().Format(time.RFC3339))
	return g
}

func failure(message string) []byte {
	text, _ := json.Marshal(map[string]map[string]string{"error": {"message": message}}) // Strings always encode.
	return text
}
