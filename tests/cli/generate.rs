use crate::stowage;

#[test]
fn yaml_and_json_hold_the_same_workflow() {
    let [yaml, json] =
        ["yaml", "json"].map(|format| stowage(&format!("generate montage --tasks 30 -o {format}"), ""));
    assert_eq!(yaml.workflow().tasks.len(), 30);
    assert_eq!(yaml.workflow(), json.workflow());
}

#[test]
fn sizes_that_cannot_be_made_are_refused() {
    stowage("generate montage --tasks 3", "").assert_refused("from 11 to 1000000 tasks");
    stowage("generate random --tasks 100000", "").assert_refused("a width of at most 400");
    stowage("generate montage --width 3", "").assert_refused("follows from its number of tasks");
}
