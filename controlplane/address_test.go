package controlplane

import (
	"errors"
	"net"
	"slices"
	"testing"
)

func TestAdvertisedAddresses(t *testing.T) {
	listening := &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: 9000}
	for _, tc := range []struct{ given, want []string }{
		{nil, []string{"127.0.0.1:9000"}},
		{[]string{"ci.example", "ci.example:443"}, []string{"ci.example:9000", "ci.example:443"}},
		{[]string{"::1", "[::1]"}, []string{"[::1]:9000", "[::1]:9000"}},
		{[]string{":7480"}, nil},
		{[]string{"https://ci.example"}, nil},
	} {
		got, err := advertised(tc.given, listening)
		if !slices.Equal(got, tc.want) || errors.Is(err, ErrConfig) != (tc.want == nil) {
			t.Errorf("%q: got %q, %v; want %q", tc.given, got, err, tc.want)
		}
	}
}
