import re
from html.parser import HTMLParser

from ssl_ser.evaluation.charts import BOTTOM, HEIGHT, LEFT, MARGIN, WIDTH, chart
from tests.runs import results
from tests.tiny import tone_corpus


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.text = [], set(), ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes |= {name for name, _ in attributes}

    def handle_data(self, data):
        self.text += f"{data}\n"


def test_the_report_holds_the_results_and_needs_nothing_else(trained):
    page, found = Page(trained / "report.html"), results(trained)
    titles = ["Confusion matrix", "UAR by speaker", "Layer weights", "Reliability", "Training loss", "Adversary"]
    for text in [*titles, *(f"t-SNE by {key}" for key in ("emotion", "corpus", "speaker")), "Protocol"]:
        assert text in page.text
    assert "{:.3f} to {:.3f}".format(*found["uar_interval"]) in page.text
    assert all(name in page.text for name in found["protocol"]["speakers"]["test"])
    assert page.tags.count("circle") > 3 * (36 + 12)
    assert not {"src", "href"} & page.attributes and not re.search(r"url\(|@import", page.text)


def test_users_text_stays_text(fit, tmp_path):
    evil = "<script>alert(1)</script>"
    train = tone_corpus(tmp_path / "train set", pitches={evil: 900, "b": 200})
    test = tone_corpus(tmp_path / "<img onerror=x>", 2, seed=1, pitches={evil: 200, "b": 900})
    page = Page(
        fit("probe", "--data.train", train, "--data.test", test, "--data.allow_speaker_overlap", "true") / "report.html"
    )
    assert not {"script", "img"} & set(page.tags)
    assert all(text in page.text for text in (evil, "Worst errors", "<img onerror=x>/0_0_0.wav", "SPEAKER-DEPENDENT"))


def test_a_chart_spans_its_canvas():
    made = chart({"a": [(0, 0.2), (50, 0.7)]})
    assert made.series[0].points == [(LEFT, HEIGHT - BOTTOM), (WIDTH - MARGIN, MARGIN)]
    assert [text for _, text in made.x_ticks] == ["0", "10", "20", "30", "40", "50"]
    assert len(chart({"flat": [(3, 1)]}).y_ticks) > 1
