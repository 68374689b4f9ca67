package store

// A Command is a request to the owner of a shard. Commands are stored apart from the inbox,
// so that they never wait behind the backlog.
type Command struct {
	Kind CommandKind
	ID   ID // unless Kind is a queue setting

	// Detail is opaque to the store: up to 16 KiB of UTF-8 without NUL.
	Detail string
}

// A CommandKind says what a [Command] asks for.
type CommandKind string

// Skip, Retry and ReportAttempt are stored for the owner of the job's shard, since only it
// may change the job. Pause and Resume change a setting of the queue.
const (
	Skip   CommandKind = "skip"
	Retry  CommandKind = "retry"
	Pause  CommandKind = "pause"
	Resume CommandKind = "resume"

	// ReportAttempt comes from a previous owner, about a job that is [ParkedForHandover].
	ReportAttempt CommandKind = "report"
)

// IsQueueSetting reports whether the command applies to the queue, and not to one job.
func (k CommandKind) IsQueueSetting() bool { return k == Pause || k == Resume }

// ValidateCommand returns [ErrNotFound] if command names a job that is not
// pending, or the error of findJob. It does not call findJob for a queue setting.
func ValidateCommand(command Command, findJob func(JobRef) (Record, error)) error {
	if command.Kind.IsQueueSetting() {
		return nil
	}
	job, err := findJob(JobRef{ID: command.ID})
	if err == nil && job.State != Pending {
		return ErrNotFound
	}
	return err
}

// MaxCommandsPerPoll is the maximum length of [PendingCommands.Commands].
const MaxCommandsPerPoll = 256

// A PendingCommand is a command for one job as the owner reads it. Every poll returns it until
// a commit has its ID in [CommitBatch.AppliedCommandIDs].
type PendingCommand struct {
	ID     int64 // the sort key; a shard never reuses one
	Kind   CommandKind
	Detail string

	// Job is the result of [Store.FindJob]. Unless its State is Pending, its other fields may be unset.
	Job Record
}

// PendingCommands is the result of [PollRequest.Commands].
type PendingCommands struct {
	Paused   bool
	Commands []PendingCommand
}
