package project

import (
	"io"

	"github.com/heddle-run/heddle/internal/base/mask"
	"github.com/heddle-run/heddle/internal/core/scope"
	"github.com/heddle-run/heddle/internal/files/tree"
)

// hideUnasked replaces the secrets in the ignored files that travel although nobody named them.
// It returns the new content by the file's index.
func (p *Packed) hideUnasked(asked scope.Scope) (hidden map[int][]byte, _ error) {
	hidden = map[int][]byte{}
	for i := p.Files; i < len(p.versions); i++ {
		e := p.versions[i]
		if asked.Contains(e.Path) || e.After.Kind == tree.Symlink || e.After.Size > mask.MaxFileBytes {
			continue
		}
		file, err := p.openFile(i)
		if err != nil {
			return nil, err
		}
		content, err := io.ReadAll(file)
		file.Close()
		if err != nil {
			return nil, unreadable(e.Path, err)
		}
		if text := mask.New().Named(mask.InFile(e.Path, content)...).Hide(string(content)); text != string(content) {
			hidden[i] = []byte(text)
			p.Hidden = append(p.Hidden, e.Path)
		}
	}
	return hidden, nil
}
