//go:build cluster

package cluster

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/heddle-run/heddle/internal/dev/e2e/rig"
	"github.com/heddle-run/heddle/internal/dev/e2e/s3"
)

// serveRole stands in for a cloud's metadata service, which asks for a token first.
func serveRole(t *testing.T, store *s3.Server) string {
	id, secret := store.Keys()
	const roles = "/latest/meta-data/iam/security-credentials/"
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.Method == http.MethodPut && r.URL.Path == "/latest/api/token":
			w.Header().Set("X-Aws-Ec2-Metadata-Token-Ttl-Seconds", "600")
			fmt.Fprint(w, "token")
		case r.Header.Get("X-Aws-Ec2-Metadata-Token") != "token":
			w.WriteHeader(http.StatusUnauthorized)
		case r.URL.Path == roles:
			fmt.Fprint(w, "builder")
		case r.URL.Path == roles+"builder":
			_ = json.NewEncoder(w).Encode(map[string]any{
				"Code": "Success", "AccessKeyId": id, "SecretAccessKey": secret, "Expiration": time.Now().Add(time.Hour),
			})
		default:
			w.WriteHeader(http.StatusNotFound)
		}
	}))
	t.Cleanup(server.Close)
	return server.URL
}

// serveAsGoogle adds to Accept-Encoding on the way, before the store checks the signature.
func serveAsGoogle(t *testing.T, store *s3.Server) string {
	target, err := url.Parse(store.Endpoint)
	rig.Check(t, err)
	server := httptest.NewServer(&httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		r.SetURL(target)
		r.Out.Host = r.In.Host
		r.Out.Header.Set("Accept-Encoding", r.In.Header.Get("Accept-Encoding")+",gzip(gfe)")
	}})
	t.Cleanup(server.Close)
	return server.URL
}

func s3KeysAndStores(t *testing.T, store *s3.Server) {
	site := rig.New(t)
	id, secret := store.Keys()

	profile := site.Host("profile")
	profile.Env = append(profile.Env, "AWS_PROFILE=builds")
	rig.WriteFile(t, filepath.Join(profile.Home, ".aws", "config"), "[profile builds]\nendpoint_url = "+store.Endpoint)
	rig.WriteFile(t, filepath.Join(profile.Home, ".aws", "credentials"),
		fmt.Sprintf("[builds]\r\naws_access_key_id = %s\r\naws_secret_access_key = %s\r\n", id, secret))

	role := site.Host("role")
	role.Env = append(role.Env, "AWS_ENDPOINT_URL="+store.Endpoint,
		"AWS_EC2_METADATA_SERVICE_ENDPOINT="+serveRole(t, store), "AWS_EC2_METADATA_DISABLED=false")

	google := keyedHost(site, store, "google")
	google.Env = append(google.Env, "AWS_ENDPOINT_URL="+serveAsGoogle(t, store))

	for _, h := range []*rig.Host{profile, role, google} {
		h.StartController("127.0.0.1:0", "--blobs", s3.Location(h.Name))
		h.Write("heddle.yaml", "tasks: [{id: ship, approval: 'Go?'}]")
		run := strings.TrimSpace(h.Heddle("run", "--detach"))
		h.Heddle("approve", run, "ship")
		if len(store.Objects(h.Name+"/")) < 2 {
			t.Errorf("%s stored only %v", h.Name, store.Objects(h.Name+"/"))
		}
		h.Heddle("gc", "--keep", "0")
	}
}
