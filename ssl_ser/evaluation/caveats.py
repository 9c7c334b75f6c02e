"""What every table and report of a run must say beside its scores."""

from typing import Any

from ssl_ser.errors import some


def caveats(protocol: dict[str, Any], absent_classes: list[str] | None = None) -> list[str]:
    skipped = protocol["skipped_as_too_short"]
    namesakes, untested = protocol["test_speakers_with_namesakes"], protocol["untested_targets"]
    # With one corpus and no target, its statistics and the pooled ones are the same.
    one_corpus = len({name.rpartition("/")[0] for name in protocol.get("speakers", {}).get("train", [])}) < 2
    default = protocol.get("default_statistics")
    others = sorted(set(protocol.get("statistics", {}).values()) - {default})
    applying = {
        f"PARTIAL: {protocol.get('unscored_clips')} test clips were not scored.": protocol.get("unscored_clips"),
        f"Test speakers {some(namesakes)} have the ids of training speakers in another corpus, and were taken for "
        "different people. Say whether they are the same with --data.shared_speakers true or false.": namesakes,
        f"The target {some(untested)} has no labels, so these scores say nothing about it.": untested,
        f"The test used the statistics of {some(others)}; `predict` uses '{default}' unless given --domain.": (
            others and not (one_corpus and default == "pooled")
        ),
        "SYNTHETIC audio was used: these scores say nothing about real speech.": protocol["synthetic"],
        "SPEAKER-DEPENDENT: speakers may be in both training and test.": protocol["speaker_overlap_allowed"],
        "SPEAKER-NORMALISED: each test speaker's own audio was used to standardise it.": protocol.get("per_speaker"),
        "Some test clips name no speaker, so training may have heard them.": not protocol["test_speakers_known"],
        "Some training clips name no speaker, so they may be the test speakers'.": protocol.get("nameless_training"),
        "HEARD: the encoder was pretrained on test audio, without its labels.": protocol.get("heard_in_pretraining"),
        f"Only {protocol.get('label_share', 1):.0%} of the training labels were used.": protocol.get("label_share", 1)
        < 1,
        "Overlap with training is unchecked: the run folder is absent.": not protocol.get("overlap_checked", True),
        "The statistics come from --adapt, which may have heard the test speakers.": protocol.get("adapted_on"),
        f"{protocol.get('target_shots')} target labels a class were used in training.": protocol.get("target_shots"),
        f"No test clips, and so not in the UAR: {', '.join(absent_classes or [])}.": absent_classes,
        f"{len(skipped)} clips were too short to use; results.json lists them.": skipped,
    }
    return [text for text, applies in applying.items() if applies]
