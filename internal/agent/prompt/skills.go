package prompt

import (
	"fmt"
	"strings"

	"github.com/heddle-run/heddle/internal/core/skills"
	"github.com/heddle-run/heddle/internal/text/plain"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// The skills' share of MaxOverhead is one or the other of these.
const (
	// MaxSkillText is how much of skills' instructions a prompt holds.
	MaxSkillText  = 32 << 10
	maxSkillIndex = 16 << 10
)

// skillFraming is about what a heading, a fence and a cut add to a text.
const skillFraming = 128

// Skills is what an agent is told of skills: an index if it can load them, and
// otherwise the texts of those that its task names.
type Skills struct {
	// Named are the task's own. Others are the rest, or with Partial some of them.
	Named, Others []*heddlev1.Skill
	Partial       bool
	Texts         []SkillText
	// ByCommand says that the agent may have a shell in place of the skill tools.
	ByCommand bool
}

// SkillText is a skill's instructions, and the folder with its other files, if any.
type SkillText struct{ Name, Body, Folder string }

func (s Skills) section() string {
	if len(s.Texts) > 0 {
		return skillTexts(s.Texts) + s.index()
	}
	return s.index()
}

func (s Skills) index() string {
	if len(s.Named)+len(s.Others) == 0 && !s.Partial {
		return ""
	}
	var out strings.Builder
	out.WriteString("A skill is instructions for one kind of work. Your tool load_skill returns one by its name, " +
		"search_skills finds them, and drop_skill puts away one that you have finished with.\n")
	if s.ByCommand {
		out.WriteString("Without those tools, run `heddle skill show NAME` and `heddle skill search WORDS`.\n")
	}
	group := func(title string, all []*heddlev1.Skill) {
		if len(all) > 0 {
			out.WriteString("\n" + title + "\n")
		}
		for i, skill := range all {
			if out.Len() > maxSkillIndex {
				fmt.Fprintf(&out, "- and %d more\n", len(all)-i)
				break
			}
			out.WriteString(skills.Line(skill))
		}
	}
	group("Your task names these. Load them before you start:", s.Named)
	group("Load any of these that fits the work:", s.Others)
	if s.Partial {
		out.WriteString("\nThe library has more. Search it when you meet work that these do not cover.\n")
	}
	return out.String()
}

func skillTexts(texts []SkillText) string {
	var out strings.Builder
	out.WriteString("Your task names these skills. Follow their instructions where they apply.\n")
	for i, text := range texts {
		// A long one leaves a little room for each that follows.
		reserved := 0
		for _, later := range texts[i+1:] {
			reserved += min(len(later.Body), minHandoff) + len(later.Name) + len(later.Folder) + skillFraming
		}
		room := MaxSkillText - out.Len()
		if room < min(len(text.Body), minHandoff) {
			fmt.Fprintf(&out, "\n%d more are left out for lack of room.\n", len(texts)-i)
			break
		}
		out.WriteString("\n## " + text.Name + "\n\n")
		if text.Folder != "" {
			out.WriteString("Its files are in " + text.Folder + "\n")
		}
		out.WriteString(plain.Fenced(plain.Shorten(text.Body, max(minHandoff, room-reserved))))
	}
	return out.String()
}
