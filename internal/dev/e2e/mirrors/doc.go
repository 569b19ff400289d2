// Package mirrors tests runners that fetch and push, with real processes: their grants, their
// credentials, and crashes. With the tag forge, the server is a real Gitea.
package mirrors
