// Package evidence owns the check of a result against the bytes that it names, and
// the trees of running runs that a changeset is checked against.
package evidence

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/hashicorp/go-hclog"
	"google.golang.org/protobuf/proto"

	"github.com/heddle-run/heddle/controlplane/internal/content"
	"github.com/heddle-run/heddle/controlplane/internal/ledger"
	"github.com/heddle-run/heddle/controlplane/internal/logs"
	"github.com/heddle-run/heddle/controlplane/internal/query"
	"github.com/heddle-run/heddle/controlplane/internal/store"
	"github.com/heddle-run/heddle/internal/base/digest"
	"github.com/heddle-run/heddle/internal/base/disk"
	"github.com/heddle-run/heddle/internal/core/manifest"
	"github.com/heddle-run/heddle/internal/core/plan"
	"github.com/heddle-run/heddle/internal/core/scope"
	"github.com/heddle-run/heddle/internal/files/blob"
	"github.com/heddle-run/heddle/internal/wire/link"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// These bound what a result adds to a task's record.
const (
	maxFailureBytes   = 8 << 10
	maxUnchangedBytes = 2 << 10
	maxMessageBytes   = 8 << 10
	maxDeliveredBytes = 8 << 10
	maxLeftOutPaths   = 100
	// maxAccountBytes is for all of a result but its outputs.
	maxAccountBytes = 1 << 20
	// maxReceiptBytes has room for the longest path, and for its name with every byte escaped.
	maxReceiptBytes = 6 * manifest.MaxPathBytes
)

// Examiner checks results on its callers' goroutines.
type Examiner struct {
	store  *store.Store
	live   *query.Live
	blobs  content.Blobs
	logger hclog.Logger
	heads  *heads
}

// New returns an Examiner of the results for these leases.
func New(db *store.Store, live *query.Live, blobs content.Blobs, logger hclog.Logger) *Examiner {
	return &Examiner{store: db, live: live, blobs: blobs, logger: logger, heads: newHeads()}
}

// Examine checks a result against the bytes that it names. An output that does
// not hold up is dropped, and fails the attempt. If the blob store is away or
// full, the result is left as it was. member is who sent it. The caller has
// entered the guard.
func (e *Examiner) Examine(member string, result *heddlev1.AttemptResult) (ledger.Report, error) {
	if failure := result.GetFailure(); failure != nil {
		failure.Message = CutText(failure.GetMessage(), maxFailureBytes)
	}
	result.Unchanged = CutText(result.GetUnchanged(), maxUnchangedBytes)
	result.SecondChance = CutText(result.GetSecondChance(), maxUnchangedBytes)
	result.Question = CutText(result.GetQuestion(), maxFailureBytes)
	result.NotContinued = CutText(result.GetNotContinued(), maxUnchangedBytes)
	result.CommitMessage = CutText(result.GetCommitMessage(), maxMessageBytes)
	if leftOut := result.GetLeftOut(); len(leftOut.GetPaths()) > maxLeftOutPaths {
		leftOut.Total = max(leftOut.GetTotal(), uint32(len(leftOut.GetPaths())))
		leftOut.Paths = leftOut.GetPaths()[:maxLeftOutPaths]
	}
	boundSandbox(result)
	if err := checkBulk(result); err != nil {
		return ledger.Report{Result: &heddlev1.AttemptResult{
			Attempt:     result.GetAttempt(),
			Cleanup:     result.GetCleanup(),
			Termination: result.GetTermination(),
			ExitCode:    result.ExitCode,
			Sandbox:     result.GetSandbox(),
			Usage:       result.GetUsage(),
			Failure: Refusal(heddlev1.FailureKind_FAILURE_KIND_ARTIFACT, "the controller refused its result: %v",
				err),
		}}, nil
	}
	report, failure := ledger.Report{Result: result}, result.GetFailure()
	if err := e.storeEnclosed(member, result); errors.Is(err, blob.ErrUnavailable) || disk.IsFull(err) {
		return report, err
	} else if err != nil {
		// Waiting would mend nothing, and the runner's heartbeats would keep the lease for ever.
		e.logger.Error("cannot store a result's outputs", "attempt", result.GetAttempt(), "error", err)
		failure = cmp.Or(failure, Refusal(heddlev1.FailureKind_FAILURE_KIND_HOST,
			"the controller cannot store its outputs: %v", err))
	}
	var sound []*heddlev1.Output
	seen := map[heddlev1.OutputKind]bool{}
	for _, output := range result.GetOutputs() {
		receipt := output.GetReceipt()
		kind := heddlev1.FailureKind_FAILURE_KIND_ARTIFACT
		err := e.checkSize(result.GetAttempt(), receipt)
		if err == nil {
			kind = heddlev1.FailureKind_FAILURE_KIND_EVIDENCE
			err = e.checkReceipt(output)
		}
		if seen[receipt.GetKind()] && receipt.GetKind() != heddlev1.OutputKind_OUTPUT_KIND_FILE {
			err = errors.New("the result has two of them")
		}
		seen[receipt.GetKind()] = true
		if err == nil && receipt.GetKind() == heddlev1.OutputKind_OUTPUT_KIND_CHANGESET && receipt.GetSize() > 0 {
			kind = heddlev1.FailureKind_FAILURE_KIND_SCOPE
			err = e.checkChangeset(&report, receipt.GetSha256())
		}
		if errors.Is(err, blob.ErrUnavailable) {
			return report, err
		}
		if err == nil {
			sound = append(sound, output)
		} else if failure == nil {
			failure = Refusal(kind, "the controller refused its %.200s: %v", receipt.GetName(), err)
		}
	}
	// Only now, since a sweep may take the blobs of a result that has to wait.
	result.Outputs = sound
	result.Failure = failure
	result.Enclosed = nil
	return report, nil
}

// Refusal is the failure of a result that the controller does not take.
func Refusal(kind heddlev1.FailureKind, format string, args ...any) *heddlev1.Failure {
	return &heddlev1.Failure{
		Kind: kind, Message: CutText(strings.ToValidUTF8(fmt.Sprintf(format, args...), "\uFFFD"), maxFailureBytes),
	}
}

// checkBulk refuses a result that is too large to look into, or to keep.
func checkBulk(result *heddlev1.AttemptResult) error {
	outputs, files := result.GetOutputs(), 0
	for _, output := range outputs {
		if output.GetReceipt().GetKind() == heddlev1.OutputKind_OUTPUT_KIND_FILE {
			files++
		}
	}
	switch {
	case files > manifest.MaxArtifacts:
		return fmt.Errorf("it has more than the limit of %d artifacts; put them in an archive and declare that",
			manifest.MaxArtifacts)
	case enclosedBytes(result) > link.EnclosedLimit:
		return fmt.Errorf("it encloses more than the limit of %d KiB; upload the rest", link.EnclosedLimit>>10)
	case proto.Size(result.GetDelivered()) > maxDeliveredBytes:
		return fmt.Errorf("its account of the delivery is larger than the limit of %d KiB", maxDeliveredBytes>>10)
	case len(outputs)-files > len(heddlev1.OutputKind_name):
		return errors.New("it has more outputs than there are kinds")
	case proto.Size(result) > maxAccountBytes &&
		proto.Size(result)-proto.Size(&heddlev1.AttemptResult{Outputs: outputs}) > maxAccountBytes:
		return fmt.Errorf("without its outputs it is larger than the limit of %d MiB", maxAccountBytes>>20)
	}
	return nil
}

// checkSize holds an output to the limit of its kind.
func (e *Examiner) checkSize(attempt string, receipt *heddlev1.ArtifactReceipt) error {
	if proto.Size(receipt) > maxReceiptBytes {
		return fmt.Errorf("its receipt is larger than the limit of %d KiB", maxReceiptBytes>>10)
	}
	limit := int64(blob.MaxBytes)
	switch kind := receipt.GetKind(); {
	case logs.IsLog(kind):
		limit = logs.MaxBytes
	case kind == heddlev1.OutputKind_OUTPUT_KIND_CHANGESET:
		limit = manifest.MaxChangesetBytes
	case kind == heddlev1.OutputKind_OUTPUT_KIND_CONVERSATION:
		limit = manifest.MaxConversationBytes
	case kind == heddlev1.OutputKind_OUTPUT_KIND_ANSWER && receipt.GetSize() > manifest.MaxAnswerBytes:
		lease, err := e.live.Lease(attempt)
		if err != nil {
			return err
		}
		// A panel's answer joins those of its models, and has room for their headings.
		limit = manifest.MaxAnswerBytes * int64(1+len(lease.Spec().GetPanel()))
	}
	if receipt.GetSize() > limit {
		return fmt.Errorf("it has %d bytes, over the limit of %s", receipt.GetSize(), humanize.IBytes(uint64(limit)))
	}
	return nil
}

// NeedsDisk reports whether examining a result takes more than a moment.
func NeedsDisk(result *heddlev1.AttemptResult) bool {
	for _, output := range result.GetOutputs() {
		if output.GetReceipt().GetSize() > int64(len(output.GetInline())) {
			return true
		}
	}
	return len(result.GetEnclosed()) > 0 || result.GetFetched() != nil
}

func (e *Examiner) checkReceipt(output *heddlev1.Output) error {
	receipt, inline := output.GetReceipt(), output.GetInline()
	d, err := digest.Parse(receipt.GetSha256())
	kind := receipt.GetKind()
	if err == nil && kind == heddlev1.OutputKind_OUTPUT_KIND_FILE {
		err = manifest.CheckPath(string(receipt.GetPath()))
	}
	switch {
	case err != nil:
		return err
	case len(inline) == 0:
		return e.blobs.Holds(digest.Ref{Digest: d, Size: receipt.GetSize()})
	case len(inline) > link.InlineLimit || kind == heddlev1.OutputKind_OUTPUT_KIND_FILE ||
		kind == heddlev1.OutputKind_OUTPUT_KIND_CHANGESET || kind == heddlev1.OutputKind_OUTPUT_KIND_CONVERSATION:
		return errors.New("it must be sent as a blob")
	case digest.Of(inline) != d || int64(len(inline)) != receipt.GetSize():
		return errors.New("its bytes do not match its receipt")
	}
	return nil
}

// checkChangeset repeats the runner's check of what may land, and notes the paths in report.
func (e *Examiner) checkChangeset(report *ledger.Report, sum string) error {
	lease, err := e.live.Lease(report.Result.GetAttempt())
	if err != nil {
		return err
	}
	if lease.Snapshot == nil {
		return errors.New("the run has no snapshot for it to land on")
	}
	changes, err := content.LoadChangeset(e.blobs, sum)
	if err != nil {
		return err
	}
	if err := changes.CheckContent(); err != nil {
		return err
	}
	for _, ref := range changes.Refs() {
		if err := e.blobs.Holds(ref); err != nil {
			return err
		}
	}
	workspace, spec := lease.Work.Plan.GetWorkspace(), lease.Spec()
	shared, stale := plan.SharedOf(workspace), false
	writable, mayChange := shared.Writable(spec), plan.MayChange(workspace, spec)
	// Nothing of a failed attempt lands, so it may show all that it did.
	failed := report.Result.GetFailure() != nil
	if failed {
		writable = scope.Scope{"."}
	} else if err := checkProtected(changes, spec.GetProtect()); err != nil {
		return err
	}
	if err := e.withHead(lease, func(h *head) error {
		// A shared file may have changed since, and then the ledger has the change merged.
		fitted := slices.Clone(changes)
		for n, entry := range fitted {
			if now := h.tree.Get(entry.Path); now != entry.Before && shared.Has(entry.Path) {
				fitted[n].Before = now
				stale = true
			} else if failed && !mayChange(entry.Path) { // It had no claim there.
				fitted[n].Before = now
			}
		}
		return h.tree.Check(fitted, writable)
	}); err != nil {
		return err
	}
	paths := changes.Paths()
	report.Changed = manifest.Sample(paths)
	report.Shared = shared.Entries(paths)
	report.Stale = stale
	return nil
}

func checkProtected(changes manifest.Changeset, protect scope.Scope) error {
	if len(protect) == 0 {
		return nil
	}
	paths := slices.DeleteFunc(changes.Paths(), func(path string) bool { return !protect.Contains(path) })
	if len(paths) > 0 {
		return fmt.Errorf("the change has paths that the task protects: %s", manifest.List(paths))
	}
	return nil
}

func enclosedBytes(result *heddlev1.AttemptResult) (total int) {
	for _, content := range result.GetEnclosed() {
		total += len(content)
	}
	return total
}

// storeEnclosed stores the blobs that came inside a result. As with an upload,
// only a live lease of the sender's brings any in.
func (e *Examiner) storeEnclosed(member string, result *heddlev1.AttemptResult) error {
	if len(result.GetEnclosed()) == 0 {
		return nil
	}
	if lease, err := e.live.Lease(result.GetAttempt()); err != nil || lease.Member != member {
		return nil // The ledger will not take the result either.
	}
	return e.blobs.PutAll(result.GetEnclosed())
}

// CutText returns a copy of the first limit bytes of text, so that the rest is freed.
func CutText(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return strings.Clone(strings.ToValidUTF8(text[:limit], ""))
}
