package acp

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/heddle-run/heddle/internal/base/mask"
	"github.com/heddle-run/heddle/internal/core/launch"
	"github.com/heddle-run/heddle/internal/core/profile"
)

// Beside launch.ModelWord, a Command may hold these. They stand for a relay's URL and the stand-in for its key.
const (
	BaseURLWord = "{{base_url}}"
	KeyWord     = "{{key}}"
)

// maxDummyKey leaves room for a word such as "not-needed", which agents want for a server without keys.
const maxDummyKey = 12

// Command starts an agent.
type Command struct {
	// Env is the agent's alone, as NAME=VALUE.
	Env     []string
	Program string
	Args    []string
}

// ParseCommand reads `[NAME=VALUE ...] PROGRAM [ARG ...]`. Its error follows the words "the command".
func ParseCommand(text string) (Command, error) {
	words, err := profile.SplitWords(text)
	if err != nil {
		return Command{}, err
	}
	first := slices.IndexFunc(words, func(word string) bool {
		name, _, assigns := strings.Cut(word, "=")
		return !assigns || !syntax.ValidName(name)
	})
	if first < 0 {
		return Command{}, errors.New("names no program; write NAME=COMMAND, as in 'gemini=gemini --acp'")
	}
	if err := profile.CheckWords(words[first:]); err != nil {
		return Command{}, err
	}
	c := Command{Env: words[:first], Program: words[first], Args: words[first+1:]}
	return c, c.check()
}

func (c Command) check() error {
	for _, variable := range c.Env {
		name, value, _ := strings.Cut(variable, "=")
		if len(value) > maxDummyKey && !strings.Contains(value, "{{") && mask.Suspects([]string{variable}) != nil {
			return fmt.Errorf("sets %s to what looks like a secret; export that variable, and name it in the task's "+
				"`secrets` or in --pass-env", name)
		}
	}
	if strings.Contains(strings.Join(c.Args, " "), KeyWord) {
		return fmt.Errorf("has %s in an argument; put it in a variable before the program", KeyWord)
	}
	if c.Has(KeyWord) && !c.Has(BaseURLWord) {
		return fmt.Errorf("has %s, which is good only at %s; add that", KeyWord, BaseURLWord)
	}
	return nil
}

// Has reports whether a variable or an argument holds a placeholder.
func (c Command) Has(placeholder string) bool {
	return slices.ContainsFunc(slices.Concat(c.Env, c.Args), func(word string) bool {
		return strings.Contains(word, placeholder)
	})
}

// Fill returns the command with its placeholders replaced, each inside its word.
func (c Command) Fill(model, baseURL, key string) Command {
	replacer := strings.NewReplacer(launch.ModelWord, model, BaseURLWord, baseURL, KeyWord, key)
	fill := func(words []string) (filled []string) {
		for _, word := range words {
			filled = append(filled, replacer.Replace(word))
		}
		return filled
	}
	return Command{Env: fill(c.Env), Program: c.Program, Args: fill(c.Args)}
}
