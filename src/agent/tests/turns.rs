//! Tests of the prompt, stop reasons, compaction and restarts.

use super::*;

#[tokio::test]
async fn a_goal_comes_with_the_files_and_its_hits_and_the_answer_streams() {
    let mut bench = Bench::new(|_| {});
    assert_eq!(bench.run("Which port?", [reads("conf/app.ini"), answers("80\n")]).await, answered("80\n"));
    assert_eq!(
        bench.last_told(0),
        "Files:\nnotes.txt\nconf/app.ini\n\nSearch hits:\nconf/app.ini:2| port = 80\n\nA question, in English:\nWhich port?"
    );
    assert!(bench.last_told(1).contains("2| port = 80"));
    assert_eq!(bench.answer_pieces(), ["8", "0", "\n"]);
    assert!(bench.requests.iter().all(|request| request.tool_choice == ToolChoice::Required && request.single_call));
}

#[tokio::test]
async fn requests_only_grow_across_steps_and_goals() {
    let mut bench = Bench::new(|options| options.system = Some("Be brief.".into()));
    bench.run("First", [reads("notes.txt"), answers("One")]).await.unwrap();
    bench.run("Second", [answers("Two")]).await.unwrap();
    for pair in bench.requests.windows(2) {
        assert!(pair[1].messages.starts_with(&pair[0].messages) && pair[1].now == pair[0].now);
    }
    assert_eq!(
        bench.last_told(2),
        "A question, in English:\nSecond",
        "a file list that has not changed is not sent again"
    );
    assert!(matches!(&bench.requests[0].messages[0], Message::System(text) if text.ends_with("Be brief.")));
}

#[tokio::test]
async fn a_refusal_ends_the_run_with_nothing_done() {
    for call in [edits("conf/app.ini"), calls("shell_run", json!({"command": "rm conf/app.ini"}))] {
        let mut bench = Bench::new(|_| {});
        bench.watcher.approvals.push_back(Approval::No);
        assert_eq!(bench.run("Change it", [reads("conf/app.ini"), call]).await, Ok(StopReason::Refused));
        assert_eq!(bench.file("conf/app.ini"), SETTINGS);
    }
}

#[tokio::test]
async fn a_tools_error_goes_to_the_model() {
    let mut bench = Bench::new(|_| {});
    bench.run("Look", [reads("../secret"), calls("undeclared", json!(null)), answers("No.")]).await.unwrap();
    assert!(bench.last_told(1).contains("outside the workspace"));
    assert_eq!(bench.last_told(2), "Use a declared tool.");
}

#[tokio::test]
async fn a_run_without_an_answer_reports_its_stop_reason() {
    let sums = (0..3).map(|n| calls("calc", json!({"expression": n.to_string()})));
    assert_eq!(Bench::new(|options| options.max_steps = Some(2)).run("Go", sums).await, Ok(StopReason::OutOfSteps));
    let last_step = [reads("notes.txt"), answers("One.")];
    assert_eq!(Bench::new(|options| options.max_steps = Some(1)).run("Go", last_step).await, answered("One."));
    assert_eq!(Bench::new(|_| {}).run("Go", [answers(" ")]).await, Ok(StopReason::Silent));

    let mut cut = calls("file_write", json!({"path": "new.txt", "content": "half"}));
    *cut.last_mut().unwrap() = finish(FinishReason::Length);
    let mut bench = Bench::new(|_| {});
    assert_eq!(bench.run("Go", [cut]).await, Ok(StopReason::OutOfTokens));
    assert!(bench.tools_called().is_empty());
}

#[tokio::test]
async fn a_step_that_may_have_run_is_stored_and_needs_a_person_after_a_restart() {
    let home = TempDir::new().unwrap();
    let history = History(Home::at(home.path()).database().unwrap());
    let mut bench = Bench::new(|_| {});
    let open = |stored: Option<Stored>| {
        let log = history.log("here".into(), stored.as_ref());
        agent_in(&bench.folder, Options::default())
            .continuing(stored.map(|it| it.conversation).unwrap_or_default(), Some(log))
    };
    let sleeps = || calls("shell_run", json!({"command": "sleep 60"}));
    let (mut first, model) = (open(None), Scripted::new([sleeps()]));
    first.ask("Wait", None);
    assert!(tokio::time::timeout(Duration::from_millis(200), first.run(&model, &mut bench.watcher)).await.is_err());

    bench.agent = open(history.get(1).unwrap());
    bench.watcher.approvals.push_back(Approval::No);
    assert!(bench.agent.resume());
    assert_eq!(bench.agent.run(&Scripted::new([sleeps()]), &mut bench.watcher).await, Ok(StopReason::Refused));
    assert_eq!(bench.watcher.needs[1], Need::MayHaveRun);
    bench.run("Next", [answers("Yes.")]).await.unwrap();
    let told = format!("{:?}", bench.requests[0].messages);
    assert!(told.contains("it may have run") && told.contains("I was stopped"), "{told}");
    assert_eq!(history.get(1).unwrap().unwrap().conversation, *bench.agent.conversation());
}

#[tokio::test]
async fn a_full_window_is_compacted_until_the_reply_fits_and_restored_if_it_never_does() {
    let error = Error::WindowExceeded { prompt: 9000, window: 8192 };
    let full = || vec![Err(error.clone())];
    let mut bench = Bench::new(|_| {});
    bench.run("First goal", [answers("One")]).await.unwrap();
    assert_eq!(bench.run("Huge goal", [full(), full(), full()]).await, Err(error.clone()));
    assert_eq!(bench.run("Third goal", [full(), answers("Three")]).await, answered("Three"));
    let holds = |request: usize| {
        ["- User: First goal", "bread.toml", "Huge goal"]
            .map(|it| format!("{:?}", bench.requests[request]).contains(it))
    };
    assert_eq!([3, 4, 5].map(holds), [[true, false, true], [false, true, false], [true, true, false]]);
}

#[tokio::test]
async fn talk_is_answered_as_it_would_be_without_tools() {
    let mut bench = Bench::new(|_| {});
    bench.run("Which port?", [reads("conf/app.ini"), answers("80")]).await.unwrap();
    assert_eq!(bench.run("Thanks!", [calls("chat", json!({})), says("Welcome.")]).await, answered("Welcome."));
    let Request { messages, tools, .. } = &bench.requests[3];
    assert!(tools.is_empty() && messages.len() == 3 && messages[0] == Message::User("Which port?".into()));
}

#[tokio::test]
async fn a_workspaces_instructions_come_after_the_examples_and_only_once() {
    let mut bench = Bench::new(|_| {});
    std::fs::write(bench.folder.path().join("AGENTS.md"), "Answer in French.").unwrap();
    bench.agent = agent_in(&bench.folder, Options::default());
    for goal in ["Hello", "Again"] {
        bench.run(goal, [answers("Oui.")]).await.unwrap();
    }
    assert_eq!([0, 1].map(|it| bench.last_told(it).contains("Answer in French.")), [true, false]);
}

#[tokio::test]
async fn without_tools_the_goal_goes_alone_and_the_text_is_the_answer() {
    let mut bench = Bench::new(|options| options.tools = false);
    assert_eq!(bench.run("Which port?", [says("No idea.")]).await, answered("No idea."));
    assert_eq!(bench.requests[0].messages, [Message::User("Which port?".into())]);
    assert!(bench.requests[0].tools.is_empty());
}

#[tokio::test]
async fn with_a_schema_only_the_json_is_the_answer() {
    let schema = Some(json!({"type": "integer"}));
    let mut bench = Bench::new(|options| options.schema = schema.clone());
    assert_eq!(bench.run("Which port?", [answers("It is 80."), says("80")]).await, answered("80"));
    assert_eq!(bench.answer_pieces(), ["80"]);
    assert_eq!(bench.requests[1].schema, schema);
    assert!(!format!("{:?}", bench.requests[1]).contains("app.ini"), "no file is mixed in that was not read");
}

/// A tool with the given name and effect that always returns the same result.
struct Fixed(&'static str, Effect);

impl claw_tools::Tool for Fixed {
    fn spec(&self) -> claw_chat::ToolSpec {
        claw_tools::arguments::spec(self.0, "", "", &[])
    }

    fn effect(&self) -> Effect {
        self.1
    }

    fn plan(&self, _: &serde_json::Value) -> Result<claw_tools::Action, claw_tools::ToolError> {
        let preview = (self.1 != Effect::Fetch).then(|| Preview::call(self.0, ""));
        Ok(claw_tools::Action::new(preview, async { Ok("The same.".to_owned()) }))
    }
}

#[tokio::test]
async fn after_the_web_no_standing_approval_covers_a_command_or_a_memory() {
    let mut bench = Bench::new(|options| options.without.push(Aid::Guards));
    bench.agent.setup.registry.register(Fixed("web_read", Effect::Fetch));
    bench.agent.setup.registry.register(Fixed("memory_write", Effect::Store));
    let both = || [calls("memory_write", json!({})), calls("shell_run", json!({"command": "true"})), answers("Yes.")];
    bench.run("Go", [calls("web_read", json!({}))].into_iter().chain(both())).await.unwrap();
    bench.run("Go on", both()).await.unwrap();
    assert_eq!(bench.watcher.needs, [Need::AfterUntrustedText; 4], "for as long as the page is in the window");

    let (home, command) = (TempDir::new().unwrap(), Preview::Command("true".into()));
    let approvals = claw_tools::Approvals::new(Home::at(home.path()).database().unwrap(), &bench.agent.setup.workspace);
    let approval_policy = ApprovalPolicy { approved: Effect::Run, has_web: false, approvals: Some(approvals) };
    assert_eq!(approval_policy.given(&command, Need::AfterUntrustedText), None);
    approval_policy.remember(&command, true).unwrap();
    assert_eq!(
        [Need::Usual, Need::AfterUntrustedText].map(|need| approval_policy.given(&command, need)),
        [Some(true), None]
    );
}

#[tokio::test]
async fn piped_text_that_needs_no_file_is_answered_without_tools_or_files() {
    let mut bench = Bench::new(|_| {}).choosing("input", "answer question");
    bench.agent.ask("Which port?", Some("port: 5531"));
    assert_eq!(bench.go_on([says("5531")]).await, answered("5531"));
    assert!(bench.requests[0].tools.is_empty());
    assert!(!bench.last_told(0).contains("app.ini"));
}

#[tokio::test]
async fn piped_text_that_needs_the_folder_gets_the_tools_and_no_search_hits() {
    let mut bench = Bench::new(|_| {}).choosing("input", "compare files");
    bench.agent.ask("Is this our port?", Some("port: 5531"));
    bench.go_on([answers("No.")]).await.unwrap();
    assert!(bench.last_told(0).contains("conf/app.ini\n\nInput:\nport: 5531"), "{}", bench.last_told(0));
}

#[tokio::test]
async fn a_loaded_group_can_be_called_and_leaves_the_cached_list_as_it_was() {
    let mut bench = Bench::new(|_| {});
    bench.run("Wie spät ist es?", [calls("tools_load", json!({"name": "clock"})), answers("Spät.")]).await.unwrap();
    assert_eq!([0, 1].map(|request| bench.callable(request).contains(&"time_now")), [false, true]);
    assert_eq!(bench.requests[0].listed_tools(), bench.requests[1].listed_tools());
}

#[test]
fn every_tool_is_offered_or_can_be_loaded_by_its_group() {
    for mut bench in [Bench::new(|_| {}), Bench::capable()] {
        bench.agent.ask("好", None);
        let offered = bench.agent.first_request().tools;
        let loader = &offered.iter().find(|tool| tool.name == "tools_load").unwrap().description;
        for tool in
            bench.agent.setup.registry.specs().iter().filter(|tool| offered.iter().all(|it| it.name != tool.name))
        {
            let group = bench.agent.setup.registry.group_of(&tool.name).unwrap();
            assert!(loader.contains(&format!("\n{}: ", group.name)), "{}", tool.name);
        }
    }
}
