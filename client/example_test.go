package client_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/heddle-run/heddle/client"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

func Example() {
	// A program of your own would use client.Options{}, which finds the
	// controller as the heddle command does, and a project of its own.
	cluster := startCluster()
	defer cluster.stop()
	options := client.Options{Home: cluster.home}
	project := cluster.project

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

func ExampleClient_Check() {
	cluster := startCluster()
	defer cluster.stop()
	ctx := context.Background()
	heddle, err := client.Open(ctx, client.Options{Home: cluster.home})
	if err != nil {
		log.Fatal(err)
	}
	defer heddle.Close()

	_, err = heddle.Check(ctx, client.Submission{Workspace: cluster.project, Plan: []byte(`tasks:
  - {id: build, run: make}
  - {id: test, run: make test, needs: biuld}
`)})
	if broken, ok := errors.AsType[*client.PlanError](err); ok {
		for _, fault := range broken.Faults {
			fmt.Println(fault.File, "has a fault in line", fault.Line)
		}
	}

	// Output:
	// heddle.yaml has a fault in line 3
}

// A program does the tasks whose role has no tool, and waits for the rest.
func ExampleClient_TakeTask() {
	cluster := startCluster()
	defer cluster.stop()
	ctx := context.Background()
	heddle, err := client.Open(ctx, client.Options{Home: cluster.home})
	if err != nil {
		log.Fatal(err)
	}
	defer heddle.Close()

	submitted, err := heddle.Submit(ctx, client.Submission{Workspace: cluster.project, Plan: []byte(`tasks:
  - {id: greet, role: worker, prompt: Write a greeting., writes: greeting.txt}
  - {id: test, needs: greet, run: grep hello greeting.txt}
`)})
	if err != nil {
		log.Fatal(err)
	}
	id := submitted.Run.GetId()

	run, err := heddle.Wait(ctx, id)
	for ; errors.Is(err, client.ErrNeedsYou); run, err = heddle.Wait(ctx, id) {
		taken, err := heddle.TakeTask(ctx, id, client.TakeOptions{})
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println("doing", taken.Task)
		if err := os.WriteFile(filepath.Join(taken.Dir, "greeting.txt"), []byte("hello\n"), 0o644); err != nil {
			log.Fatal(err)
		}
		if _, err := heddle.FinishTask(ctx, taken.Lease, client.Work{Answer: "Said hello."}); err != nil {
			log.Fatal(err)
		}
	}
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(run.GetState())

	// Output:
	// doing greet
	// RUN_STATE_SUCCEEDED
}
