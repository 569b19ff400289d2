// Package skills owns what a skill is: how the files that people write become a
// bundle, what a bundle must keep to, and how a library is searched. It reads
// only through the fs.FS that it is given.
package skills

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
	"google.golang.org/protobuf/proto"

	"github.com/heddle-run/heddle/internal/base/digest"
	"github.com/heddle-run/heddle/internal/core/manifest"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// MainFile holds a skill's header and instructions.
const MainFile = "SKILL.md"

const (
	// MaxBundleBytes is the size of the largest encoded skill.
	MaxBundleBytes = 16 << 20
	// maxFiles is how many files a skill may have.
	maxFiles = 1000
	// maxBodyBytes is the size of the longest instructions.
	maxBodyBytes = 1 << 20

	maxNameBytes        = 128
	maxDescriptionBytes = 4096
	maxTags             = 64
	maxTagBytes         = 64
)

// Key is what names are compared by. Some disks store an accent apart from its letter.
func Key(name string) string { return strings.ToLower(norm.NFC.String(name)) }

func inWord(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) || unicode.IsMark(r) }

func inName(r rune) bool { return inWord(r) || r == '-' || r == '_' || r == '.' }

// CheckName accepts what is safe as a folder's name and as a command's argument.
func CheckName(name string) error {
	first, _ := utf8.DecodeRuneInString(name)
	switch {
	case len(name) > maxNameBytes:
		return fmt.Errorf("the name %.40q… is longer than the limit of %d bytes", name, maxNameBytes)
	case !inWord(first) || strings.ContainsFunc(name, func(r rune) bool { return !inName(r) }):
		return fmt.Errorf(
			"%q is not a skill's name: start with a letter or a digit, and use only those, '-', '_' and '.'", name)
	}
	return nil
}

func checkLine(what, text string, limit int) error {
	switch {
	case strings.TrimSpace(text) == "":
		return fmt.Errorf("%s is empty", what)
	case len(text) > limit:
		return fmt.Errorf("%s is longer than the limit of %d bytes", what, limit)
	case !utf8.ValidString(text) || strings.ContainsFunc(text, unicode.IsControl):
		return fmt.Errorf("%s is not one line of text", what)
	}
	return nil
}

func checkTags(tags []string) error {
	if len(tags) > maxTags {
		return fmt.Errorf("there are more tags than the limit of %d", maxTags)
	}
	for _, tag := range tags {
		if err := checkLine("a tag", tag, maxTagBytes); err != nil {
			return err
		}
	}
	return nil
}

var (
	errTooLarge     = fmt.Errorf("the skill is larger than the limit of %d MiB", MaxBundleBytes>>20)
	errTooManyFiles = fmt.Errorf("the skill has more files than the limit of %d", maxFiles)
)

// Check returns why a bundle may not enter a library. One that passes can be
// written out below any folder.
func Check(bundle *heddlev1.SkillBundle) error {
	for _, err := range []error{
		CheckName(bundle.GetName()),
		checkLine("the description", bundle.GetDescription(), maxDescriptionBytes),
		checkTags(bundle.GetTags()),
	} {
		if err != nil {
			return err
		}
	}
	switch {
	case len(bundle.GetBody()) > maxBodyBytes:
		return fmt.Errorf("the instructions are longer than the limit of %d KiB; "+
			"move details into other files of the skill", maxBodyBytes>>10)
	case len(bundle.GetFiles()) > maxFiles:
		return errTooManyFiles
	case proto.Size(bundle) > MaxBundleBytes:
		return errTooLarge
	}
	return checkPaths(bundle.GetFiles())
}

func checkPaths(files []*heddlev1.SkillFile) error {
	taken := map[string]string{}
	for _, file := range files {
		path := file.GetPath()
		if !utf8.ValidString(path) || strings.ContainsFunc(path, unicode.IsControl) {
			return fmt.Errorf("the name of the file %.200q is not one line of text", path)
		}
		if err := manifest.CheckPath(path); err != nil {
			return fmt.Errorf("%.200q cannot be a file of a skill: %w", path, err)
		}
		if other, clash := taken[manifest.FoldCase(path)]; clash {
			return fmt.Errorf("%q and %q are one file on some disks; rename one", other, path)
		}
		taken[manifest.FoldCase(path)] = path
	}
	for _, file := range files {
		for parent := range manifest.Parents(file.GetPath()) {
			if other, clash := taken[manifest.FoldCase(parent)]; clash {
				return fmt.Errorf("%q lies below the file %q", file.GetPath(), other)
			}
		}
	}
	return nil
}

// encode returns a bundle's blob. The same files always give the same bytes.
func encode(bundle *heddlev1.SkillBundle) ([]byte, digest.Ref, error) {
	data, err := proto.MarshalOptions{Deterministic: true}.Marshal(bundle)
	return data, digest.Ref{Digest: digest.Of(data), Size: int64(len(data))}, err
}

// Decode reads a bundle's blob, and checks it.
func Decode(data []byte) (*heddlev1.SkillBundle, error) {
	bundle := &heddlev1.SkillBundle{}
	if err := proto.Unmarshal(data, bundle); err != nil {
		return nil, fmt.Errorf("it is not a skill's bundle: %w", err)
	}
	return bundle, Check(bundle)
}

// Describe returns a bundle's entry in an index, without a version.
func Describe(bundle *heddlev1.SkillBundle, ref digest.Ref) *heddlev1.Skill {
	return &heddlev1.Skill{
		Name: bundle.GetName(), Description: bundle.GetDescription(), Tags: bundle.GetTags(),
		Sha256: ref.Digest.String(), Size: ref.Size,
	}
}

// Line returns a skill's line in a list for a model.
func Line(skill *heddlev1.Skill) string {
	const longest = 320
	description := skill.GetDescription()
	if len(description) > longest {
		description = strings.ToValidUTF8(description[:longest], "") + "…"
	}
	return "- " + skill.GetName() + ": " + description + "\n"
}
