package skills

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

func TestSearch(t *testing.T) {
	x := NewIndex([]*heddlev1.Skill{
		{Name: "writing-tests", Description: "Cover a class with assertions"},
		{Name: "debugging", Description: "Find why a test or a query fails"},
		{Name: "SQL", Description: "Database migrations and slow queries", Tags: []string{"postgresql"}},
		{Name: "cv", Description: "Polish a résumé"},
		{Name: "zh", Description: "编写数据库迁移脚本"},
		{Name: "ja", Description: "コードレビューを行う"},
		{Name: "ru", Description: "Написание документации"},
		{Name: "it", Description: "Helpdesk"},
	})
	for query, want := range map[string]string{
		"testing":            "writing-tests debugging",
		"debug":              "debugging",
		"migrate a database": "SQL",
		"slow query":         "SQL debugging",
		"classes":            "writing-tests",
		"postgres":           "SQL",
		"RESUME":             "cv",
		"如何迁移":               "zh",
		"レビュー":               "ja",
		"документация":       "ru",
		"it":                 "it",
		"the and a":          "",
		"zebra \xff":         "",
		"":                   "",
	} {
		if got := names(x.Search(query, 8, false)); got != want {
			t.Errorf("%q finds %q, want %q", query, got, want)
		}
	}
	if got := names(x.Search("postgres", 3, true)); got != "SQL cv debugging" {
		t.Errorf("filled: %s", got)
	}
	if x.Find("sql") == nil || x.Find("sq") != nil || x.Search("sql", 0, true) != nil || NewIndex(nil).Search("sql", 8, true) != nil {
		t.Error("a look-up at the edges is wrong")
	}
}

func TestALimitKeepsTheBest(t *testing.T) {
	x, text := library(300)
	for range 50 {
		query := text(5)
		if all, some := x.Search(query, x.Len(), true), x.Search(query, 7, true); len(all) != x.Len() || names(all[:7]) != names(some) {
			t.Fatalf("%q: the best of all are %s, but the limit gave %s", query, names(all[:7]), names(some))
		}
	}
}

// library has words that are as unevenly common as a language's.
func library(size int) (*Index, func(words int) string) {
	zipf := rand.NewZipf(rand.New(rand.NewPCG(1, 1)), 1.05, 2, 20_000)
	text := func(words int) string {
		var out strings.Builder
		for range words {
			fmt.Fprintf(&out, "word%d ", zipf.Uint64())
		}
		return out.String()
	}
	all := make([]*heddlev1.Skill, size)
	for i := range all {
		all[i] = &heddlev1.Skill{Name: fmt.Sprint("skill-", i), Description: text(50), Tags: strings.Fields(text(3))}
	}
	return NewIndex(all), text
}

func BenchmarkSearch10000(b *testing.B) {
	x, text := library(10_000)
	x.terms()
	for _, words := range []int{4, 4000} {
		b.Run(fmt.Sprint(words, "-words"), func(b *testing.B) {
			query := text(words)
			for b.Loop() {
				x.Search(query, 32, true)
			}
		})
	}
	b.Run("first-after-a-write", func(b *testing.B) {
		for b.Loop() {
			NewIndex(x.All()).Search("word1", 32, true)
		}
	})
}
