package controlplane

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/heddle-run/heddle/internal/wire/laptop"
)

const (
	// DefaultLostAfter is the default of [Config.LostAfter]. It is generous, because
	// an agent's time costs money and restarting a controller should cost none.
	DefaultLostAfter = 5 * time.Minute
	// DefaultCertificateLifetime is the default of [Config.CertificateLifetime]. It
	// lets a host be off for half a year at the least.
	DefaultCertificateLifetime = 365 * 24 * time.Hour
	// DefaultSessionLifetime is the default of [Config.SessionLifetime].
	DefaultSessionLifetime = 7 * 24 * time.Hour
	// DefaultPoll is the default of [Config.Poll].
	DefaultPoll = 30 * time.Second
)

const (
	// minCertificateLifetime leaves time to renew.
	minCertificateLifetime = 4 * time.Second
	// minLostAfter leaves room for several heartbeats.
	minLostAfter = time.Second
	minPoll      = 50 * time.Millisecond
)

// ErrConfig matches the errors that a different [Config] would mend. Their text
// names a setting by its flag in `heddle controller`.
var ErrConfig = errors.New("bad controller settings")

// Config describes a controller. It needs Dir, and Socket or Listen or both.
type Config struct {
	// Dir holds the database, the blobs and the certificate authority. It is made if
	// it is missing, and serves one controller at a time.
	Dir string
	// Socket is the path of a Unix socket to serve. Whoever can open it is an admin,
	// and only this process's user can.
	Socket string
	// Listen is a TCP address to serve with mutual TLS, such as ":7480". Without
	// one, no runner and no remote client can join.
	Listen string
	// Advertise are the addresses that go into join tokens. By default they are
	// worked out from Listen.
	Advertise []string

	// LostAfter is how long a runner may be silent before its attempts are lost.
	// Zero is [DefaultLostAfter].
	LostAfter time.Duration
	// CertificateLifetime is how long the certificate of a runner or a user lasts. It
	// is renewed once half of that has passed. Zero is [DefaultCertificateLifetime].
	CertificateLifetime time.Duration
	// Retention is how long a finished run is kept. Zero is for ever.
	Retention time.Duration
	// Poll is how often a runner is sent to look at each repository that has a label
	// trigger or an open pull request. Zero is [DefaultPoll].
	Poll time.Duration

	// Blobs is where files and logs are kept, as s3://BUCKET/PREFIX. The endpoint and
	// the keys come from AWS's standard sources. The default is Dir.
	Blobs string
	// Cluster makes this controller the first node of a cluster, with all its history.
	// It needs Listen and Blobs. Once Dir is a node's, it stays one without this.
	Cluster bool
	// JoinToken makes an empty Dir a further node of the cluster that gave the token,
	// which is of the kind "controller". It is needed only the first time.
	JoinToken string
	// Name is a new node's name in its cluster. The default is the host's.
	Name string

	// PageURL is where `heddle controller --ui` serves the team's page, such as
	// https://heddle.example.com. Links to sign in and the webhook's posts lead there.
	PageURL string
	// SessionLifetime is how long a person stays signed in to it. Zero is [DefaultSessionLifetime].
	SessionLifetime time.Duration

	// Metrics is a TCP address on which to serve /metrics to Prometheus, in plain HTTP.
	Metrics string
	// Webhook is a URL to post to when a run ends, an approval waits, or a trigger has a problem.
	Webhook string
	// WebhookFormat is "json", the whole event and the default, or "chat", only its text.
	WebhookFormat string
	// WebhookSecret signs those posts. Without one, a secret is made and left in Dir,
	// as webhook.secret.
	WebhookSecret string
	// Logger gets the controller's own log. Nil discards it.
	Logger hclog.Logger

	// Laptop is for the heddle command alone, and is no part of the API. Leave it nil.
	Laptop *laptop.Controller
}

// complete checks c and fills in its defaults.
func (c *Config) complete() error {
	c.LostAfter = cmp.Or(c.LostAfter, DefaultLostAfter)
	c.CertificateLifetime = cmp.Or(c.CertificateLifetime, DefaultCertificateLifetime)
	c.SessionLifetime = cmp.Or(c.SessionLifetime, DefaultSessionLifetime)
	c.Poll = cmp.Or(c.Poll, DefaultPoll)
	if c.Logger == nil {
		c.Logger = hclog.NewNullLogger()
	}
	switch {
	case c.Dir == "" || c.Socket == "" && c.Listen == "":
		return fmt.Errorf("%w: a controller needs a folder, and a socket or an address", ErrConfig)
	case c.CertificateLifetime < minCertificateLifetime:
		return fmt.Errorf("%w: --cert-lifetime is %v, and must be at least %v",
			ErrConfig, c.CertificateLifetime, minCertificateLifetime)
	case c.Cluster && c.JoinToken != "":
		return fmt.Errorf("%w: only the first node has --cluster; the others have --join", ErrConfig)
	case c.LostAfter < minLostAfter:
		return fmt.Errorf("%w: --lost-after is %v, and must be at least %v", ErrConfig, c.LostAfter, minLostAfter)
	case c.Poll < minPoll:
		return fmt.Errorf("%w: --poll is %v, and must be at least %v", ErrConfig, c.Poll, minPoll)
	}
	return nil
}

func (c *Config) onLaptop() bool { return c.Laptop != nil }
