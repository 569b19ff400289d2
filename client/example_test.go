package client_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/heddle-run/heddle/client"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

func Example() {
	// A program of your own would use client.Options{}, which finds the
	// controller as the heddle command does, and a project of its own.
	cluster := startCluster()
	defer cluster.stop()
	options, project := client.Options{Home: cluster.home}, cluster.project

	ctx := context.Background()
	heddle, err := client.Open(ctx, options)
	if err != nil {
		log.Fatal(err)
	}
	defer heddle.Close()

	submitted, err := heddle.Submit(ctx, client.Submission{
		Workspace: project,
		Vars:      map[string]string{"who": "world"},
		Plan: []byte(`
vars: {who: nobody}
tasks:
  - id: greet
    run: echo hello {{vars.who}} > greeting.txt
    writes: [greeting.txt]
  - id: test
    needs: [greet]
    gate: true
    run: grep hello greeting.txt
`),
	})
	if err != nil {
		log.Fatal(err)
	}
	id := submitted.Run.GetId()

	for event, err := range heddle.Watch(ctx, id, 0) {
		if err != nil {
			log.Fatal(err)
		}
		if event.GetKind() == heddlev1.EventKind_EVENT_KIND_TASK_FINISHED {
			fmt.Println(event.GetTask(), event.GetTaskState())
		}
	}
	if err := heddle.ReadOutput(ctx, os.Stdout, id, "test", heddlev1.OutputKind_OUTPUT_KIND_STDOUT); err != nil {
		log.Fatal(err)
	}
	applied, err := heddle.Apply(ctx, id, client.ApplyOptions{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("applied", applied.Paths)

	// Output:
	// greet TASK_STATE_SUCCEEDED
	// test TASK_STATE_SUCCEEDED
	// hello world
	// applied [greeting.txt]
}
