package services

import (
	"encoding/binary"
	"errors"
	"io/fs"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// maxWatched is how many folders are worth watching.
const maxWatched = 5000

// watchReads notices whether any file below dir is opened, until wasRead is called. Where it
// cannot tell, it says yes.
func watchReads(dir string) (wasRead func() bool) {
	watcher, err := unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC)
	if err != nil {
		return func() bool { return true }
	}
	folders, err := listFolders(dir)
	for _, folder := range folders {
		if err == nil {
			_, err = unix.InotifyAddWatch(watcher, folder, unix.IN_OPEN|unix.IN_DONT_FOLLOW)
		}
	}
	return func() bool {
		defer unix.Close(watcher)
		return err != nil || sawFile(watcher)
	}
}

func listFolders(dir string) (folders []string, err error) {
	err = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil || !entry.IsDir():
			return err
		case entry.Name() == ".git" || entry.Name() == "node_modules":
			return fs.SkipDir
		case len(folders) == maxWatched:
			return errors.New("too many folders")
		}
		folders = append(folders, path)
		return nil
	})
	return folders, err
}

// sawFile reads the events, of which only those about folders say no.
func sawFile(watcher int) bool {
	buffer := make([]byte, 64<<10)
	for {
		n, err := unix.Read(watcher, buffer)
		if err != nil {
			return !errors.Is(err, unix.EAGAIN)
		}
		for events := buffer[:n]; len(events) > 0; {
			var event unix.InotifyEvent
			size, err := binary.Decode(events, binary.NativeEndian, &event)
			if err != nil || event.Mask&unix.IN_ISDIR == 0 {
				return true
			}
			events = events[size+int(event.Len):]
		}
	}
}
