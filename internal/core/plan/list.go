package plan

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/heddle-run/heddle/internal/base/lazy"
)

// This file reads the list that a task gives for a group.

const (
	// MaxListBytes is the size of the largest list.
	MaxListBytes = 16 << 20
	maxItemBytes = 1024
)

// Item is an entry of a list, with the line on which it stands.
type Item struct {
	Text string
	Line int
}

func (i Item) faultf(format string, args ...any) error {
	return fmt.Errorf("line %d: %s", i.Line, fmt.Sprintf(format, args...))
}

var (
	// A line such as "[id].tsx" is an item.
	startsJSON  = lazy.Regexp(`^(\[\s*($|["\[\]{0-9-])|\{\s*["}])`)
	fencedBlock = lazy.Regexp("(?ms)^[ \t]*```[^\n]*\n(.*?)^[ \t]*```")
	bullet      = lazy.Regexp("^(?:[-*+]|[0-9]+[.)]) +`?(.*?)`?$")
	// No item looks like a fence, or like an array that other lines come before.
	notItem = lazy.Regexp("^(```|\\[\\s*(\"|\\]?$))")
	prose   = lazy.Regexp(`\s|\pL[.!?。]$`)
)

// ParseList reads a JSON array, or else one item a line. An item that comes twice counts once.
// Of an agent's answer it takes the last fenced block, if there is one.
func ParseList(text string, answer bool) (items []Item, err error) {
	text, line := strings.TrimPrefix(text, "\uFEFF"), 1
	if blocks := fencedBlock().FindAllStringSubmatchIndex(text, -1); answer && blocks != nil {
		last := blocks[len(blocks)-1]
		line += strings.Count(text[:last[2]], "\n")
		text, answer = text[last[2]:last[3]], false
	}
	if startsJSON().MatchString(strings.TrimSpace(text)) {
		items, err = arrayItems(text, line)
	} else {
		items, err = lineItems(text, line, answer)
	}
	if err != nil {
		return nil, err
	}
	return distinctItems(items)
}

func lineItems(text string, line int, answer bool) (items []Item, _ error) {
	for next := range strings.Lines(text) {
		item := Item{strings.TrimSpace(next), line}
		line++
		if answer {
			isProse := !bullet().MatchString(item.Text) && prose().MatchString(item.Text)
			item.Text = bullet().ReplaceAllString(item.Text, "$1")
			// Such a line introduces a list, or stands in its place, and would become a task.
			if isProse || strings.HasSuffix(item.Text, ":") {
				return nil, item.faultf("%.80q is no item; give only the list, as a JSON array in a fenced block", item.Text)
			}
		}
		switch {
		case item.Text == "":
			continue
		case notItem().MatchString(item.Text):
			return nil, item.faultf("%.80q is no item; give one item a line, or a JSON array and nothing else", item.Text)
		case strings.HasPrefix(item.Text, `"`):
			return nil, item.faultf("the item %.80q starts with a quote; "+
				"print it bare, as `jq -r` and `git -c core.quotePath=false` do", item.Text)
		case len(items) == maxItems:
			return nil, item.faultf("the list has more than the limit of %d items", maxItems)
		}
		items = append(items, item)
	}
	return items, nil
}

func arrayItems(text string, firstLine int) (items []Item, _ error) {
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	at, read := Item{Line: firstLine}, int64(0)
	next := func() (json.Token, error) {
		token, err := decoder.Token()
		end := decoder.InputOffset()
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			end = max(end, min(syntax.Offset, int64(len(text))))
		}
		at.Line += bytes.Count([]byte(text[read:end]), []byte("\n"))
		read = end
		return token, err
	}
	if token, _ := next(); token != json.Delim('[') {
		return nil, at.faultf("the list is a JSON object; give an array, or one item a line")
	}
	for {
		token, err := next()
		switch value := token.(type) {
		case string:
			at.Text = strings.TrimSpace(value)
		case json.Number:
			at.Text = value.String()
		default:
			if err != nil {
				return nil, at.faultf("the list starts as a JSON array, and is none: %v", err)
			}
			if token != json.Delim(']') {
				return nil, at.faultf("an item is a string or a number, and not %v", token)
			}
			if rest := strings.TrimSpace(text[read:]); rest != "" {
				return nil, at.faultf("%.40q follows the JSON array; give nothing else", rest)
			}
			return items, nil
		}
		if len(items) == maxItems {
			return nil, at.faultf("the list has more than the limit of %d items", maxItems)
		}
		items = append(items, at)
	}
}

func distinctItems(items []Item) (kept []Item, _ error) {
	seen := map[string]bool{}
	for _, item := range items {
		switch {
		case item.Text == "":
			return nil, item.faultf("an item is empty")
		case len(item.Text) > maxItemBytes:
			return nil, item.faultf("an item is longer than the limit of %d bytes", maxItemBytes)
		case !utf8.ValidString(item.Text) || strings.ContainsFunc(item.Text, unicode.IsControl):
			return nil, item.faultf("the item %.80q is not plain text on one line", item.Text)
		}
		if !seen[item.Text] {
			seen[item.Text] = true
			kept = append(kept, item)
		}
	}
	return kept, nil
}

// itemNames returns the end of each item's id. Nobody can rename what a command has found, so items that
// would share one, as a/b and a-b, all get a sum. A pair with only one of them then finds no task, and not the wrong one.
func itemNames(items []Item) []string {
	names, uses := make([]string, len(items)), map[string]int{}
	for i, item := range items {
		names[i] = slug(item.Text)
		uses[foldID(names[i])]++
	}
	for i, item := range items {
		if uses[foldID(names[i])] > 1 {
			sum := sha256.Sum256([]byte(item.Text))
			names[i] = fmt.Sprintf("%s-%x", names[i], sum[:4])
		}
	}
	return names
}
