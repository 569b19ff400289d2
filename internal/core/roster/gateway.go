package roster

import (
	"net/url"
	"slices"
	"strings"
)

// Faigate's stock config has these ports and modes.
var (
	gatewayPorts = []string{"8090", "8092"}
	gatewayModes = []string{"eco", "premium", "coding-auto", "coding-fast", "coding-premium"}
)

// LooksLikeGateway reports whether a model at an address is likely to be served by Faigate, which
// runs on loopback and yet sends its calls to paid providers.
func LooksLikeGateway(model, baseURL string) bool {
	address, err := url.Parse(baseURL)
	onItsPort := err == nil && isLoopback(baseURL) && slices.Contains(gatewayPorts, address.Port())
	return onItsPort || slices.Contains(gatewayModes, strings.ToLower(model))
}
