// Client submits a plan, prints each task as it ends, and then the change.
//
//	go run ./examples/client plan.yaml
package main

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/heddle-run/heddle/client"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: client PLAN")
	}
	if err := run(context.Background(), os.Args[1]); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, plan string) error {
	heddle, err := client.Open(ctx, client.Options{})
	if err != nil {
		return err
	}
	defer heddle.Close()

	submitted, err := heddle.Submit(ctx, client.Submission{File: plan})
	if err != nil {
		return err
	}
	id := submitted.Run.GetId()
	for event, err := range heddle.Watch(ctx, id, 0) {
		switch kind := event.GetKind(); {
		case err != nil:
			return err
		case event.GetWaiting() == heddlev1.WaitKind_WAIT_KIND_HARNESS:
			// This program does no task itself; Client.TakeTask is for one that does.
			return fmt.Errorf("run %[1]s waits for you: heddle task take %[1]s %[2]s", id, event.GetTask())
		case kind == heddlev1.EventKind_EVENT_KIND_TASK_FINISHED:
			fmt.Println(event.GetTask(), event.GetTaskState())
		case kind == heddlev1.EventKind_EVENT_KIND_RUN_FINISHED &&
			event.GetRunState() != heddlev1.RunState_RUN_STATE_SUCCEEDED:
			return fmt.Errorf("run %s: %s", id, event.GetReason())
		}
	}
	return heddle.Diff(ctx, os.Stdout, id, "")
}
