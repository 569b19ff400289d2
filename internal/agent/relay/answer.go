package relay

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"slices"

	"github.com/heddle-run/heddle/internal/base/mask"
)

// answer is the one place where the endpoint's responses pass.
func (r *Relay) answer(response *http.Response) error {
	r.setFailure("")
	if r.target.Observe != nil {
		r.target.Observe(response)
	}
	r.redirect(response)

	secrets := r.secrets(response.StatusCode == http.StatusOK)
	for _, values := range response.Header {
		for i, value := range values {
			values[i] = secrets.Hide(value)
		}
	}
	response.Header.Del("Content-Length")
	response.ContentLength = -1
	body := &maskedBody{ReadCloser: response.Body}
	body.masker = secrets.Writer(&body.ready)
	response.Body = body
	return nil
}

// redirect leaves it to the agent to follow one. It comes back here only if the call stays
// with the endpoint, so the key goes nowhere else.
func (r *Relay) redirect(response *http.Response) {
	next, err := response.Location()
	if err != nil {
		return
	}
	location := next.String()
	if next.Scheme == r.base.Scheme && next.Host == r.base.Host && isBelow(next.Path, r.base.Path) {
		location = r.origin + r.prefix + next.RequestURI()
	}
	response.Header.Set("Location", location)
}

// secrets are what no response may repeat. A local server's key may be a mere word, and that
// is not struck from what its model says.
func (r *Relay) secrets(inModelsWords bool) mask.Secrets {
	password, _ := r.base.User.Password()
	values := append(slices.Clone(r.target.Keys), password)
	if inModelsWords {
		values = slices.DeleteFunc(values, func(value string) bool { return !mask.Unmistakable(value) })
	}
	return mask.New(values...)
}

// maskedBody holds back only what could be the start of a secret.
type maskedBody struct {
	io.ReadCloser
	masker io.WriteCloser
	ready  bytes.Buffer
	err    error
}

func (b *maskedBody) Read(p []byte) (int, error) {
	for b.ready.Len() == 0 && b.err == nil && len(p) > 0 {
		var n int
		n, b.err = b.ReadCloser.Read(p)
		_, _ = b.masker.Write(p[:n]) // A Buffer does not fail.
		if errors.Is(b.err, io.EOF) {
			_ = b.masker.Close()
		}
	}
	if b.ready.Len() == 0 {
		return 0, b.err
	}
	return b.ready.Read(p)
}
