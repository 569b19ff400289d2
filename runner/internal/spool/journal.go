package spool

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/heddle-run/heddle/internal/base/disk"
)

// reserve is the room, filled with zeros, that the journal keeps ahead of its
// end. With it a result can still be recorded on a full disk.
const reserve = 256 << 10

// record is one line of the journal, behind its checksum. One field is set.
type record struct {
	Incarnations []string `json:"incarnations,omitempty"`
	Start        *Start   `json:"start,omitempty"`
	// Result is an encoded AttemptResult.
	Result []byte `json:"result,omitempty"`
	Drop   string `json:"drop,omitempty"`
}

func (r record) line() []byte {
	text, _ := json.Marshal(r) // It holds only strings, numbers and bytes.
	return fmt.Appendf(nil, "%08x %s\n", crc32.ChecksumIEEE(text), text)
}

func parseLine(line []byte) (r record, ok bool) {
	sum, text, _ := bytes.Cut(bytes.Trim(line, "\x00\n"), []byte(" "))
	if string(sum) != fmt.Sprintf("%08x", crc32.ChecksumIEEE(text)) {
		return r, false
	}
	return r, json.Unmarshal(text, &r) == nil
}

// journal is a file of records. Adding to one file takes one flush, where a file
// for each record would take a second for its folder.
type journal struct {
	file      *os.File
	end, size int64
}

// openJournal replays every whole record, and counts the damaged ones. A last
// line without its end is a write that a crash cut short, and was never relied on.
func openJournal(path string, replay func(record)) (j *journal, damaged int, err error) {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		j, err = writeJournal(path, nil)
		return j, 0, err
	}
	if err != nil {
		return nil, 0, err
	}
	whole := data[:bytes.LastIndexByte(data, '\n')+1]
	for line := range bytes.Lines(whole) {
		if r, ok := parseLine(line); ok {
			replay(r)
		} else {
			damaged++
		}
	}
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return nil, 0, err
	}
	return &journal{file: file, end: int64(len(whole)), size: int64(len(data))}, damaged, nil
}

// writeJournal replaces the journal in one step. If it returns a journal, that
// is the one at path, whatever the error.
func writeJournal(path string, lines []byte) (*journal, error) {
	file, err := os.OpenFile(path+".new", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return nil, err
	}
	j := &journal{file: file}
	if err = j.append(lines); err == nil {
		err = file.Sync()
	}
	if err == nil {
		err = os.Rename(file.Name(), path)
	}
	if err != nil {
		file.Close()
		_ = os.Remove(file.Name())
		return nil, err
	}
	return j, disk.SyncDir(filepath.Dir(path))
}

// append does not flush. What a failed append wrote, the next one overwrites.
func (j *journal) append(lines []byte) error {
	if _, err := j.file.WriteAt(lines, j.end); err != nil {
		return err
	}
	j.end += int64(len(lines))
	j.size = max(j.size, j.end)
	if j.size-j.end < reserve/2 {
		n, _ := j.file.WriteAt(make([]byte, reserve), j.size) // On a full disk, what is left must do.
		j.size += int64(n)
	}
	return nil
}
