"""`lightning audit`"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ssl_ser.cli.parser import with_text_lists
from ssl_ser.cli.test import testing_parser


def run(arguments: Sequence[str]) -> int:
    parser = testing_parser(
        "audit", "Score a model by group and under degraded audio, and probe its embedding.", arguments
    )
    parser.add_argument("--by", type=list[str], default=[], help="Columns to score by; by default sex.")
    parser.add_argument(
        "--conditions", type=list[str] | None, help="Some of the degradations, or none; by default all."
    )
    parser.add_argument("--max_clips", type=int, default=500, help="How many test clips go through each condition.")
    parser.add_argument("--device", type=str, default="auto", help="auto, cpu or cuda.")
    parser.help_if_asked(arguments)

    from ssl_ser.cli.running import running_lightning
    from ssl_ser.cli.summary import print_table, span
    from ssl_ser.evaluation.audit import CONDITIONS
    from ssl_ser.tasks.auditing import AUDIT, audit
    from ssl_ser.tasks.run_folder import timestamped

    with running_lightning():
        options = parser.instantiate(parser.parse_args(with_text_lists(arguments)))
        model = Path(options.model).expanduser()
        output = Path(options.output_dir).expanduser() if options.output_dir else timestamped(model / "audits")
        conditions = [name for name in options.conditions or CONDITIONS if name != "none"]
        findings = audit(
            model, options.data, output, options.domain, options.by, conditions, options.max_clips, options.device
        )

    def scored(name: str, scores: dict[str, Any]) -> list[str]:
        return [name, str(scores["count"]), f"{scores['uar']:.3f}", span(scores["uar_interval"])]

    groups = [
        [*scored(f"{column} = {name}", scores), str(scores["speakers"])]
        for column, own in findings["groups"].items()
        for name, scores in own.items()
    ]
    print_table(("Group", "Clips", "UAR", "95% interval", "Speakers"), [scored("all", findings["overall"]), *groups])
    print_table(
        ("Condition", "Clips", "UAR", "95% interval", "Change", "Paired interval", "Predictions changed"),
        (
            [
                *scored(name, own),
                f"{own['change']:+.3f}",
                span(own["change_interval"], "+"),
                f"{own['changed_predictions']:.0%}",
            ]
            for name, own in findings["conditions"].items()
        ),
    )
    leaks = [
        [name.replace("_", " "), str(own["count"]), f"{metric.upper()} {own[metric]:.3f}", f"{own['chance']:.3f}"]
        for name, own in findings["leakage"].items()
        for metric in own.keys() & {"uar", "eer"}
    ]
    notes = [*findings["caveats"], f"Audit: {output / AUDIT}"]
    if len(leaks) < 3:
        notes.insert(0, "Probes need 2 held-out speakers with 5 clips each; the sex probe needs 2 of each sex.")
    print_table(("The embedding gives away", "Clips", "Score", "Chance"), leaks, notes)
    return 0
