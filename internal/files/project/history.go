package project

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/dustin/go-humanize"
	"google.golang.org/protobuf/proto"

	"github.com/heddle-run/heddle/internal/base/digest"
	"github.com/heddle-run/heddle/internal/base/disk"
	"github.com/heddle-run/heddle/internal/files/tree"
	"github.com/heddle-run/heddle/internal/text/words"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

const (
	// MaxHistoryBytes is the packed size past which a history is shallow.
	MaxHistoryBytes = 256 << 20
	// settledAfter is how many commits back a new chain's first layer ends, so that an
	// amended commit or a rebase does not send everything again.
	settledAfter = 32
	// noHistory is the depth of a history of which not even one commit fits.
	noHistory = -1
)

// fallbackDepths are tried in turn for a history that is too large.
var fallbackDepths = []int{1000, 100, 10, 1}

// HistoryOptions say how much of a repository's history travels.
type HistoryOptions struct {
	// Depth is a number of commits, or zero for all.
	Depth int
	// MaxBytes defaults to MaxHistoryBytes.
	MaxBytes int64
	// Receiver names who gets the snapshot, and has the packs of the last one.
	Receiver string
}

// HistoryFor returns what a workspace asks for, which is nil for none.
func HistoryFor(workspace *heddlev1.Workspace, receiver string) *HistoryOptions {
	if workspace.History != nil && workspace.GetHistory() == 0 {
		return nil
	}
	return &HistoryOptions{Depth: int(workspace.GetHistory()), Receiver: receiver}
}

// sentHistory is a history as it travels. It is remembered without the packs' bytes:
// the receiver has those, and if it has lost one, git can make another.
type sentHistory struct {
	// Refs sums up all that it was made from, and Terms the part that its layers depend on.
	Refs, Terms digest.Digest
	Tips        []string
	// Depth is the one that fitted.
	Depth  int
	Layers chain
	// Tags has the annotated tags, apart, since they come and go.
	Tags chain
	// Repository is the encoded message, and Cut says that the user has more commits.
	Repository []byte
	Cut        bool
}

// packedHistory is the history of one snapshot.
type packedHistory struct {
	sentHistory
	options HistoryOptions
	// memory is the file that remembers it, or empty.
	memory string
	// dir has the packs that were made for this snapshot, if any were.
	dir    string
	remove func()
}

func newHistory(options HistoryOptions, cacheDir, root string) *packedHistory {
	options.MaxBytes = cmp.Or(options.MaxBytes, MaxHistoryBytes)
	h := &packedHistory{options: options, remove: func() {}}
	if cacheDir != "" {
		h.memory = filepath.Join(cacheDir, digest.Of([]byte(root+"\x00"+options.Receiver)).String()+".history")
	}
	return h
}

// historyGit sees commits as they are stored, and can fetch nothing.
func historyGit(top string) tree.Git {
	return tree.UserGit(top).Setenv("GIT_NO_REPLACE_OBJECTS=1", "GIT_GRAFT_FILE="+os.DevNull+"/none",
		"GIT_NO_LAZY_FETCH=1", "GIT_ALLOW_PROTOCOL=none").Config("pack.packSizeLimit=0")
}

// pack gathers the history of the repository at top, in which head is checked out.
// It returns why there is less than was asked for, if so.
func (h *packedHistory) pack(ctx context.Context, top, head string) (*heddlev1.Reservation, error) {
	err := h.update(ctx, historyGit(top), head)
	if ctx.Err() != nil || disk.IsFull(err) {
		return nil, cmp.Or(ctx.Err(), err)
	}
	if err != nil { // Most tasks need no history, and the files are all there.
		h.sentHistory = sentHistory{}
		return &heddlev1.Reservation{
			Concern:    fmt.Sprintf("tasks had no git history, since it could not be read: %.500s", words.Reason(err.Error())),
			Suggestion: "see what `git fsck` says, or set `workspace.history` to none",
		}, nil
	}
	return h.shortfall(), nil
}

func (h *packedHistory) shortfall() *heddlev1.Reservation {
	const suggestion = "if no task needs more, say so with `workspace.history`"
	limits := fmt.Sprintf("the limit of %s or %d commits", humanize.IBytes(uint64(h.options.MaxBytes)), maxCommits)
	switch {
	case h.Depth == noHistory:
		return &heddlev1.Reservation{
			Concern: "tasks had no git history, since even one commit is over " + limits, Suggestion: suggestion,
		}
	case h.Cut && h.Depth == 0:
		return &heddlev1.Reservation{
			Concern: "tasks had a shallow git history, since it is over " + limits, Suggestion: suggestion,
		}
	case h.Cut && h.Depth != h.options.Depth:
		return &heddlev1.Reservation{
			Concern: fmt.Sprintf("tasks had a shallow git history, %s deep, since more is over %s",
				words.Count(h.Depth, "commit"), limits),
			Suggestion: suggestion,
		}
	case slices.ContainsFunc(h.Layers, func(l layer) bool { return l.Gaps }):
		return &heddlev1.Reservation{
			Concern:    "the git history lacked the old files that your clone has not fetched, which blame and diff may need",
			Suggestion: "if a task needs them, submit from a clone that was made without --filter",
		}
	}
	return nil
}

func (h *packedHistory) update(ctx context.Context, g tree.Git, head string) error {
	r, err := readRefs(ctx, g, head)
	if err != nil || len(r.tips()) == 0 || r.settings.is("core.sparsecheckout", true) {
		return err
	}
	last := tree.LoadState[sentHistory](h.memory)
	// What a partial clone fetches may fill the gaps of a layer.
	h.Terms = digest.Of(fmt.Append(nil, h.options, r.fetched))
	h.Refs = digest.Of(fmt.Appendf(nil, "%v %q", h.Terms, *r))
	if last.Refs == h.Refs {
		h.sentHistory = last
		return nil
	}
	h.Tips = r.tips()
	graph, err := readCommits(ctx, g, h.Tips)
	if err != nil {
		return err
	}
	dir, remove, err := disk.TempDir()
	if err != nil {
		return err
	}
	h.dir = dir
	h.remove = remove
	for depth, earlier := range h.tries(last, graph) {
		h.Depth = depth
		if err := h.build(ctx, g, r, graph, earlier); !errors.Is(err, errTooMuchHistory) {
			return disk.Explain(err, dir)
		}
	}
	h.Depth = noHistory
	return nil
}

// tries yields each depth to try, with the layers to build on.
func (h *packedHistory) tries(last sentHistory, graph commitGraph) func(func(int, chain) bool) {
	return func(yield func(int, chain) bool) {
		depth := h.options.Depth
		if last.Terms == h.Terms && slices.ContainsFunc(last.Tips, graph.has) {
			depth = last.Depth // What was too large then has not shrunk.
			if depth == noHistory || len(last.Layers) > 0 && !yield(depth, last.Layers) {
				return
			}
		}
		if !yield(depth, nil) {
			return
		}
		for _, fallback := range fallbackDepths {
			if (depth == 0 || fallback < depth) && fallback < len(graph) && !yield(fallback, nil) {
				return
			}
		}
	}
}

// build packs the history at h.Depth. The default branch has layers of its own,
// which outlast a switch to another branch.
func (h *packedHistory) build(ctx context.Context, g tree.Git, r *refs, graph commitGraph, earlier chain) (err error) {
	part := graph.stretch(h.Tips, r.shallow, h.Depth)
	layers := earlier.reusable(graph, part).shortened()
	steps := [][]string{r.defaultTips(), withoutEmpty(r.head)}
	if len(layers) == 0 && !part.cut {
		steps = slices.Insert(steps, 0, withoutEmpty(graph.ancestor(h.Tips[0], settledAfter)))
	}
	w := layerWriter{git: g, dir: h.dir, limit: h.options.MaxBytes}
	for _, tips := range steps {
		if layers, err = w.extend(ctx, layers, tips, part.ends); err != nil {
			return err
		}
	}
	tags, annotated, err := r.tagsOn(ctx, g, part)
	if err != nil {
		return err
	}
	withTags, err := w.extend(ctx, layers, annotated, part.ends)
	if err != nil {
		return err
	}
	abbrev, err := r.shortNameLength(ctx, g)
	if err != nil {
		return err
	}
	h.Layers = layers
	h.Tags = withTags[len(layers):]
	h.Cut = part.cut
	h.Repository, err = proto.MarshalOptions{Deterministic: true}.Marshal(r.repository(tags, part, abbrev))
	return err
}

func (h *packedHistory) packs() (refs []digest.Ref) {
	for _, l := range slices.Concat(h.Layers, h.Tags) {
		refs = append(refs, l.Pack)
	}
	return refs
}

// open returns a pack that the receiver asks for. If it was made for an earlier
// snapshot, the receiver has lost it, and so the next one does without.
func (h *packedHistory) open(d digest.Digest) (io.ReadCloser, error) {
	if h.dir != "" {
		if file, err := os.Open(filepath.Join(h.dir, d.String())); err == nil {
			return file, nil
		}
	}
	remaining := sentHistory{Terms: h.Terms, Tips: h.Tips, Depth: h.Depth, Layers: h.Layers}
	if lost := slices.IndexFunc(h.Layers, func(l layer) bool { return l.Pack.Digest == d }); lost >= 0 {
		remaining.Layers = h.Layers[:lost]
	}
	if err := tree.SaveState(h.memory, &remaining); err != nil {
		return nil, errors.Join(os.Remove(h.memory), errHistoryLost)
	}
	return nil, errHistoryLost
}

var errHistoryLost = fmt.Errorf("the git history that was sent before %w", tree.ErrChanged)

// remember notes that the receiver has every pack.
func (h *packedHistory) remember() {
	if h.memory != "" && h.dir != "" && os.MkdirAll(filepath.Dir(h.memory), 0o700) == nil {
		_ = tree.SaveState(h.memory, &h.sentHistory) // Without it, the next snapshot only sends more.
	}
}
