package errcode

// Each of these has a row in docs/reference/errors.md.

// Of runs.
var (
	RunNotFound     = define("RUN_NOT_FOUND", "`{heddle} runs` lists the others")
	NoRunYet        = define("NO_RUN_YET", "start one with `{heddle} run`")
	RunStillRunning = define("RUN_STILL_RUNNING",
		"wait for it with `{heddle} wait {run}`, or stop it with `{heddle} cancel {run}`", "run")
	RunDidNotSucceed = define("RUN_DID_NOT_SUCCEED",
		"go on with `{heddle} retry {run}`, or take what is sound with `{heddle} apply --partial {run}`", "run")
	NothingToRetry = define("NOTHING_TO_RETRY",
		"name those to do again, as in `{heddle} retry {run} TASK`", "run")
	AlreadyEnded        = define("ALREADY_ENDED", "`{heddle} status {run}` says how", "run")
	StillStopping       = define("STILL_STOPPING", "go on waiting with `{heddle} attach {run}`", "run")
	SubmissionUncertain = define("SUBMISSION_UNCERTAIN", "`{heddle} status {run}` will tell", "run")
	PlanNotFound        = define("PLAN_NOT_FOUND", "name another, or write a starter with `{heddle} init`")
	WorkspaceNotHere    = define("WORKSPACE_NOT_HERE",
		"name the folder to apply to with `{heddle} apply --workspace DIR`")
	NoChangeCollected = define("NO_CHANGE_COLLECTED",
		"declare files as `artifacts` and fetch them with `{heddle} artifacts`")
	UncommittedEdits = define("UNCOMMITTED_EDITS", "commit them, or run on the last commit with `--ref HEAD`")
	RepoNotGranted   = define("REPO_NOT_GRANTED",
		"check the URL against `{heddle} runners`, or start one with `{heddle} runner --repo {repo}`", "repo")
	SandboxStrict = define("SANDBOX_STRICT", "take that out of the plan or, if you trust the plan, use `--sandbox on`")
	AskNotAllowed = define("ASK_NOT_ALLOWED",
		"do without that, or ask the user to start this server as `{heddle} mcp --allow {grant}`", "grant")
)

// Of tasks.
var (
	TaskNotFound     = define("TASK_NOT_FOUND", "`{heddle} status {run}` lists them", "run")
	TaskStillRunning = define("TASK_STILL_RUNNING",
		"follow it with `{heddle} logs -f {run} {task}`", "run", "task")
	AttemptNotFound  = define("ATTEMPT_NOT_FOUND", "`{heddle} status {run}` lists its attempts", "run")
	ApprovalNotReady = define("APPROVAL_NOT_READY", "`{heddle} attach {run}` shows when", "run")
	RoundNotSeen     = define("ROUND_NOT_SEEN",
		"look at the change again, then run `{heddle} {verb} {run} {task} --round {round}`", "run", "task", "round", "verb")
	TooLateToTell = define("TOO_LATE_TO_TELL",
		"once the run has ended, say it with `{heddle} revise {run} {task} -m TEXT`", "run", "task")
	NotInPlace     = define("NOT_IN_PLACE", "`{heddle} task list` shows those that can be taken")
	TaskTaken      = define("TASK_TAKEN", "`{heddle} task list` shows the open leases")
	LeaseNotFound  = define("LEASE_NOT_FOUND", "`{heddle} task list` shows the open ones")
	LeaseElsewhere = define("LEASE_ELSEWHERE",
		"finish it where it was taken, or give it back with `{heddle} task release {lease}`", "lease")
)

// Of the library, the roster and the fleet.
var (
	SkillNotFound = define("SKILL_NOT_FOUND", "`{heddle} skill search` finds others")
	SkillChanged  = define("SKILL_CHANGED",
		"look with `{heddle} skill show`, and repeat this command if you still want it")
	NoProducer             = define("NO_PRODUCER", "add one with `{heddle} setup`")
	ProducerNotFound       = define("PRODUCER_NOT_FOUND", "`{heddle} producer list` shows them")
	RunnerNotFound         = define("RUNNER_NOT_FOUND", "`{heddle} runners` lists them")
	BackgroundRunnerFailed = define("BACKGROUND_RUNNER_FAILED",
		"mend that and go on with `{heddle} attach {run}`, or give up with `{heddle} cancel {run}`", "run")
	ClaimNotFound   = define("CLAIM_NOT_FOUND", "`{heddle} claims` lists their ids")
	ClaimInUse      = define("CLAIM_IN_USE", "stop it with `{heddle} cancel {run} {task}`", "run", "task")
	MemberNotFound  = define("MEMBER_NOT_FOUND", "`{heddle} members` lists them")
	MemberAmbiguous = define("MEMBER_AMBIGUOUS", "give an id from `{heddle} members`, or add --all")
	NameNotFixed    = define("NAME_NOT_FIXED",
		"let them join with a token from `{heddle} token create --kind user --name {name}`", "name")
	LimitNotFound    = define("LIMIT_NOT_FOUND", "`{heddle} limit list` shows them")
	LimitAmbiguous   = define("LIMIT_AMBIGUOUS", "choose one with --per")
	TokenNotFound    = define("TOKEN_NOT_FOUND", "`{heddle} token list` shows their ids")
	TokenRefused     = define("TOKEN_REFUSED", "get a new one on the controller with `{heddle} token create`")
	OtherTokenNeeded = define("OTHER_TOKEN_NEEDED",
		"get one with `{heddle} token create --kind {kind}`", "kind")
	CertificateEnded = define("CERTIFICATE_ENDED",
		"get a token from `{heddle} token create --kind {kind}` and give it to `{join} TOKEN`, which keeps the name",
		"kind", "join")
	NobodyToLink = define("NOBODY_TO_LINK",
		"`{heddle} members` lists them, and `{heddle} ui --link --member {name} --kind user` adds one", "name")
	LinkSpent = define("LINK_SPENT", "get another with `{heddle} ui --link`")
	SignedOut = define("SIGNED_OUT", "sign in again with a link from `{heddle} ui --link`")
)

// Of triggers.
var (
	TriggerNotFound = define("TRIGGER_NOT_FOUND", "`{heddle} trigger list` shows them")
	TriggerExists   = define("TRIGGER_EXISTS",
		"choose another name, or run `{heddle} trigger remove {trigger}` first", "trigger")
)

// Of reaching a controller.
var (
	NotListening = define("NOT_LISTENING", "start one with `{heddle} controller --listen :7480`")
	NoController = define("NO_CONTROLLER",
		"start one with `{heddle} controller`, or point this client at one with `{heddle} login TOKEN`")
	LoginUnreachable = define("LOGIN_UNREACHABLE",
		"check that it runs, or go back to this machine with `{heddle} logout`")
	OtherRelease = define("OTHER_RELEASE",
		"it leaves once nothing runs, so wait for or cancel what `{heddle} runs --state running` lists, and try again")
	CallerIsTask = define("CALLER_IS_TASK",
		"a task cannot act for you, so run this command yourself, or give the task a HEDDLE_HOME of its own")
	CallerUnseen   = define("CALLER_UNSEEN", "run this command beside the controller, or use `{heddle} login TOKEN`")
	BlobStoreAway  = define("BLOB_STORE_AWAY", "nothing is lost, so try again once it is back")
	NoQuorum       = define("NO_QUORUM", "`{heddle} cluster` shows which are down")
	NodeLoading    = define("NODE_LOADING", "if this lasts, check that it reaches the blob store")
	NodeNotAMember = define("NODE_NOT_A_MEMBER", "use another node")
	NodeNotFound   = define("NODE_NOT_FOUND", "`{heddle} cluster` lists them")
	NodeExists     = define("NODE_EXISTS",
		"choose another --name, or run `{heddle} cluster remove {node}` first", "node")
)
