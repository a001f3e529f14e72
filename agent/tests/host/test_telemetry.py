import pytest

from floodwall_agent.layers.base import FrameSample
from floodwall_agent.link.backoff import Backoff
from floodwall_agent.link.outbox import Outbox
from floodwall_agent.telemetry.backlog import (
    LINGERING_REPORTS,
    MOST_LINGERING,
    MOST_REPORTS,
    MOST_RULE_TOTALS,
    Backlog,
    Measurement,
    SteadyRules,
    as_sent,
)
from floodwall_agent.telemetry.reservoir import Reservoir, thin
from floodwall_policy.wire.counters import RuleCounts, counted_in, row_of
from floodwall_policy.wire.report import (
    MOST_MERGED,
    MOST_UNSTORED,
    UNMERGED_AT_FIRST,
    Report,
    pack_report,
    read_report,
)
from floodwall_policy.wire.snapshot import SampleRequest


def measurement(sequence, *names, run="run"):
    report = Report(boot_id=run, sequence=sequence, clock=sequence, interfaces={})
    return Measurement(report, {("eth0", f"edge/{name}"): ("xdp", (sequence, *[0] * 8)) for name in names})


def drain(backlog, now=1e6):
    return [read_report(pack_report(as_sent(*taken, now))) for taken in iter(backlog.take, None)]


def matched(report):
    return {key.split("/")[1]: rule.counts[0] for key, rule in report.counters.unpacked().items()}


def test_a_new_connection_gets_what_was_not_stored_and_starts_with_every_rule():
    backlog = Backlog()
    for found in (measurement(1, "a", "b"), measurement(2, "a"), measurement(3, "c"), measurement(4)):
        backlog.add(found)
    assert [report.complete for report in drain(backlog)] == [True, False, False, False]
    backlog.stored("run", 2)
    backlog.stored("another run", 4)
    backlog.rewind()
    again = drain(backlog, now=10)
    assert [(r.sequence, r.age, r.complete) for r in again] == [(3, 7, True), (4, 6, False)]
    assert matched(again[0]) == {"a": 2, "b": 1, "c": 3}


def test_a_rule_reports_only_the_counters_that_apply_to_it():
    found, row = measurement(1), (*row_of(RuleCounts((5, 500), would_drop=(3, 300))), 4, 2, 1, 0, 2)
    found.moved = {("eth0", "edge/web"): ("tc", row)}
    [rule] = as_sent(found, False, 1).counters.unpacked().values()
    assert (rule.layer, counted_in(rule.counts)) == ("tc", {"matched": (5, 500), "would_drop": (3, 300)})
    assert (rule.cookies.syns_seen, rule.cookies.cookies_sent_by_cpu) == (4, [2])


def test_rules_that_move_now_and_then_are_named_alike_in_every_report():
    steady = SteadyRules()

    def sent(sequence, *names, complete=False):
        return as_sent(steady.padded(measurement(sequence, *names), complete), complete, 0)

    first, second = sent(1, "b", "a"), sent(2, "b")
    assert (second.counters.names, matched(second)) == (first.counters.names, {"a": 1, "b": 2})
    assert matched(sent(1 + LINGERING_REPORTS)) == {"b": 2}
    assert matched(sent(0, "c", complete=True)) == {"c": 0}
    sent(1, *map(str, range(MOST_LINGERING + 1)))
    assert matched(sent(2, "c")) == {"c": 2}


def test_a_new_run_does_not_inherit_the_totals_of_the_last():
    backlog = Backlog()
    backlog.add(measurement(1, "a"))
    drain(backlog)
    backlog.stored("run", 1)
    backlog.add(measurement(1, "b", run="next"))
    assert [(report.complete, matched(report)) for report in drain(backlog)] == [(True, {"b": 1})]


@pytest.mark.parametrize(("seconds", "rules"), [(2000, 1), (100, 1000)])
def test_a_long_outage_is_bounded_and_loses_no_count(seconds, rules):
    backlog, names = Backlog(), [f"rule-{number}" for number in range(rules)]
    for sequence in range(1, seconds + 1):
        backlog.add(measurement(sequence, *names, *(["once"] if sequence == 2 else [])))
        assert len(backlog) <= min(MOST_REPORTS, MOST_RULE_TOTALS // rules)
    backlog.rewind()
    reports = drain(backlog)
    assert (reports[0].sequence, reports[-1].sequence) == (1, seconds)
    assert [matched(report)["once"] for report in reports if "once" in matched(report)] == [2]


def settled_backlog():
    backlog = Backlog()
    for sequence in range(UNMERGED_AT_FIRST):
        backlog.add(measurement(sequence))
        assert len(drain(backlog)) == 1
    backlog.stored("run", 99)
    return backlog


def test_a_server_that_keeps_up_gets_every_report():
    backlog = settled_backlog()
    for sequence in range(100, 110):
        backlog.add(measurement(sequence))
        assert [report.sequence for report in drain(backlog)] == [sequence]
        backlog.stored("run", sequence)


def test_a_server_that_is_behind_gets_fewer_reports_and_every_count():
    backlog, sent = settled_backlog(), []
    last = 99 + MOST_UNSTORED
    for sequence in range(100, last + MOST_MERGED + 2):
        backlog.add(measurement(sequence, f"rule-{sequence}"))
        sent += drain(backlog)
    assert [report.sequence for report in sent] == [*range(100, last + 1), last + MOST_MERGED]
    assert matched(sent[-1]) == {f"rule-{n}": n for n in range(last + 1, last + 1 + MOST_MERGED)}
    backlog.stored("run", last + MOST_MERGED)
    assert [report.sequence for report in drain(backlog)] == [last + 1 + MOST_MERGED]


def test_top_lists_travel_only_while_they_are_wanted():
    outbox, tops = Outbox(), {"ttl": [("64", 1, 1, 0, 0)]}
    for sequence, (seconds, sent) in enumerate([(0, {}), (60, tops), (0, {})]):
        outbox.want_tops(seconds)
        measured = measurement(sequence)
        measured.report.tops = tops
        outbox.put_report(measured)
        assert read_report(outbox.take(1)).tops == sent


def test_reports_that_were_merged_on_a_dying_link_fill_the_gap_one_by_one():
    backlog = settled_backlog()
    for sequence in range(100, 160):
        backlog.add(measurement(sequence))
        drain(backlog)
    backlog.rewind()
    assert [report.sequence for report in drain(backlog)] == list(range(100, 160))


def samples(count, verdict="passed", weight=1.0, mark=b"x"):
    return [FrameSample(mark * 200, 200, weight, verdict)] * count


def test_thinning_keeps_each_verdicts_total_and_a_rare_verdict_whole():
    kept = thin(samples(5000, "dropped", 100) + samples(10), 100)
    assert len(kept) == 100
    assert [sample.weight for sample in kept if sample.verdict == "passed"] == [1] * 10
    assert sum(sample.weight for sample in kept) == pytest.approx(500_010)


def test_the_baseline_is_from_before_the_attack_and_both_sets_give_true_rates():
    reservoir = Reservoir()
    for second in range(200):
        attack = second >= 180
        reservoir.add(
            samples(200, weight=500 if attack else 2, mark=b"!" if attack else b"x"), second, second + 1
        )
    reply = reservoir.answer(SampleRequest(id="r", baseline=True, limit=500), now=200)
    for found, mark, pps in ((reply.recent, b"!", 100_000), (reply.baseline, b"x", 400)):
        ages = [sample.age for sample in found]
        assert 250 <= len(found) <= 500
        assert {sample.frame for sample in found} == {mark * 128}
        assert sum(sample.weight for sample in found) / (max(ages) - min(ages)) == pytest.approx(
            pps, rel=0.02
        )
    assert reservoir.answer(SampleRequest(id="r"), now=200).baseline == []


def test_waits_grow_to_a_ceiling_and_differ():
    backoff = Backoff(first=1, longest=8)
    waits = [backoff.next() for _ in range(50)]
    assert waits[0] <= 1 and all(2 <= wait <= 8 for wait in waits[3:]) and len(set(waits)) == 50
    backoff.reset()
    assert backoff.next() <= 1
