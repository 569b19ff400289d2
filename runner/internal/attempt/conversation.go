package attempt

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/heddle-run/heddle/internal/agent/conversation"
	"github.com/heddle-run/heddle/internal/base/digest"
	"github.com/heddle-run/heddle/internal/core/plan"
	"github.com/heddle-run/heddle/internal/files/blob"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
	"github.com/heddle-run/heddle/runner/internal/agent"
	"github.com/heddle-run/heddle/runner/internal/workspace"
)

// This file has the steps that bring an agent's conversation, and hand it on. No fault in
// a conversation fails an attempt, which can always start without one.

// fetchThread returns nil for a task that holds no conversation.
func (a *attempt) fetchThread(ctx context.Context) (*agent.Thread, error) {
	if a.inPlace || !plan.Converses(a.task) || a.lease.GetMerge() != nil {
		return nil, nil
	}
	t := &agent.Thread{}
	if a.lease.GetConversationSha256() == "" {
		return t, nil
	}
	earlier, err := a.fetchConversation(ctx)
	if ctx.Err() != nil {
		return t, context.Cause(ctx)
	} else if err != nil {
		t.Decline(err.Error(), a.launcher.Logs)
		return t, nil
	}
	t.Latest = earlier
	t.Difference = earlier.Files.Compare(a.workspace.Head())
	landed, err := a.workspace.Landed(ctx, t.Difference.Landed)
	for _, l := range landed {
		// The task's own landing may be a person's work, or a merge.
		if l.Task == plan.Owner(a.task) {
			l.Paths = slices.DeleteFunc(l.Paths, earlier.Files.HasEdited)
		}
		if len(l.Paths) > 0 {
			t.Others = append(t.Others, l)
		}
	}
	return t, err
}

func (a *attempt) fetchConversation(ctx context.Context) (*conversation.Conversation, error) {
	d, err := digest.Parse(a.lease.GetConversationSha256())
	if err == nil {
		err = workspace.FilesOf(a.lease, a.host.Controller, a.blobs).Fetch(ctx, []digest.Digest{d})
	}
	var encoded []byte
	if err == nil {
		encoded, err = blob.Read(a.blobs, d, conversation.MaxBytes)
	}
	if err != nil {
		a.host.Logger.Warn("cannot fetch a conversation", "task", a.task.GetId(), "error", err)
		return nil, errors.New("its stored copy is missing or damaged")
	}
	return conversation.Decode(encoded)
}

// storeConversation returns no receipt if the agent has added nothing. The task then keeps the one that it has.
func (a *attempt) storeConversation(context.Context) ([]*heddlev1.Output, error) {
	t := a.out.thread
	if t == nil || !t.Grown {
		return nil, nil
	}
	kept := *t.Latest
	kept.Files = kept.Files.After(a.workspace.Head(), a.out.change.work)
	secrets := a.secrets().With(t.Logins...)
	encoded := kept.Encode(secrets)
	if len(encoded) > conversation.MaxBytes {
		kept.Transcript = nil
		kept.Lost = conversation.TooLarge
		encoded = kept.Encode(secrets)
	}
	ref, err := blob.Put(a.blobs.NewBatch(), encoded)
	if err != nil {
		a.tidy(fmt.Errorf("store the conversation: %w", err))
		return nil, nil
	}
	return blobOutput(heddlev1.OutputKind_OUTPUT_KIND_CONVERSATION, ref), nil
}
