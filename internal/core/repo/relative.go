package repo

import "strings"

// Relative returns the URL that a submodule's stands for in the repository at base.
func Relative(base, url string) string {
	if !strings.HasPrefix(url, "./") && !strings.HasPrefix(url, "../") {
		return url
	}
	base = strings.TrimRight(base, "/") + "/"
	for {
		if rest, found := strings.CutPrefix(url, "./"); found {
			url = rest
		} else if rest, found := strings.CutPrefix(url, "../"); found && base != "" {
			url = rest
			base = base[:strings.LastIndexAny(base[:len(base)-1], "/:")+1]
		} else {
			return base + url
		}
	}
}

// Address returns the server's host and port.
func (u URL) Address() string {
	if strings.LastIndexByte(u.Host, ':') > strings.LastIndexByte(u.Host, ']') {
		return u.Host
	}
	return u.Host + ":" + defaultPorts[u.Scheme]
}
