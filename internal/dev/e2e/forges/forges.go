// Package forges owns the stand-ins for GitHub and GitLab, which follow those forges' API
// references, and the words in which a test plays the people of a repository.
package forges

// Access is what a person may do in a repository.
type Access string

const (
	Read Access = "read"
	// Triage may label issues, and may not push.
	Triage Access = "triage"
	Write  Access = "write"
	Admin  Access = "admin"
)

// Result is how a check stands.
type Result string

const (
	Pending Result = "pending"
	Green   Result = "success"
	Red     Result = "failure"
)

// Pull is a pull request, as its page shows it.
type Pull struct {
	Number       uint64
	Title, Body  string
	Branch, Base string
	Commit       string
	Draft, Open  bool
}

// Line is a review's comment on a line.
type Line struct {
	Path string
	Line int
	Body string
}

// Comment is one on an issue or a pull request.
type Comment struct{ Author, Body string }
