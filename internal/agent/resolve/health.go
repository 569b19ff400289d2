package resolve

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
)

// GatewayHealth returns the gateway's host, and how many of its providers it
// calls healthy. Its own status is always "ok", and so says nothing.
func GatewayHealth(ctx context.Context, base string) (host string, healthy int, err error) {
	root, err := gatewayRoot(base)
	if err != nil {
		return "", 0, err
	}
	ctx, cancel := context.WithTimeout(ctx, gatewayPatience)
	defer cancel()
	call, err := http.NewRequestWithContext(ctx, http.MethodGet, root.JoinPath("health").String(), nil)
	if err != nil {
		return "", 0, err
	}
	var reply struct {
		Summary struct {
			Healthy *int `json:"providers_healthy"`
		}
	}
	switch status, body, err := exchange(call); {
	case err != nil:
		return "", 0, fmt.Errorf("the gateway at %s cannot be reached: %w", root.Host, cmp.Or(errors.Unwrap(err), err))
	case status != http.StatusOK || json.Unmarshal(body, &reply) != nil || reply.Summary.Healthy == nil:
		return "", 0, fmt.Errorf("%s answered /health with status %d and no summary.providers_healthy, "+
			"so it is not a working gateway", root.Host, status)
	}
	return root.Host, *reply.Summary.Healthy, nil
}
