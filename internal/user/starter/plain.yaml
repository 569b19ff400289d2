# A starter plan. It needs no key and no agent tool.
#
#   heddle check        shows the batches, and starts nothing
#   heddle run          runs the tasks on a snapshot of this workspace
#   heddle diff last    shows the change
#   heddle apply last   brings it into your files
name: starter
tasks:
  # These two run at the same time, since their `writes` do not overlap.
  - id: greet
    run: mkdir -p heddle-demo && echo "Hello from task $HEDDLE_TASK" > heddle-demo/hello.txt
    writes: [heddle-demo/hello.txt]

  - id: count
    run: mkdir -p heddle-demo && git ls-files | wc -l > heddle-demo/files.txt
    writes: [heddle-demo/files.txt]

  # A gate sees the work of what it needs. Nothing that needs a failed gate starts.
  - id: test
    needs: [greet, count]
    gate: true
    run: grep Hello heddle-demo/hello.txt && test -s heddle-demo/files.txt

  # With opencode or kilo installed, a task can be a prompt:
  #
  # - id: describe
  #   needs: [test]
  #   tool: opencode
  #   prompt: Describe this project in heddle-demo/about.md.
  #   writes: [heddle-demo/about.md]
