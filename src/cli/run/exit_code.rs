//! The exit code for each way in which a run can stop.

use std::process::ExitCode;

use claw_agent::StopReason;

/// Maps the reason that a run stopped to the process's exit code. `None` means that the run failed with an error.
pub fn exit_code(stop_reason: Option<&StopReason>) -> ExitCode {
    ExitCode::from(match stop_reason {
        Some(StopReason::Answered { .. }) => 0,
        None | Some(StopReason::Silent) => 1,
        Some(StopReason::OutOfSteps) => 3,
        Some(StopReason::OutOfTokens) => 4,
        Some(StopReason::Refused) => 5,
        Some(StopReason::Stuck) => 6,
        Some(StopReason::Unfinished { .. }) => 7,
        Some(StopReason::Interrupted) => 130,
    })
}
