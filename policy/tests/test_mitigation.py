"""What a host does by itself."""

import random

import pytest
from policy_support.generate import random_frame
from policy_support.traffic import (
    ACK_FLOOD,
    AUTOMATIC,
    HOST,
    JUNK,
    NTP,
    PLAYERS,
    QUERIES,
    SYN_FLOOD,
    WEB,
    WEB_SYNS,
    DefendedHost,
    FrameSample,
    Stream,
    forged,
    peers,
    share_stopped,
    sized,
)

from floodwall_policy.detection.account import Account
from floodwall_policy.detection.defender import Defender, Window
from floodwall_policy.detection.profile import Profile
from floodwall_policy.wire.attack import AttackReport, AttackStored
from floodwall_policy.wire.defence import Automation, Defence, Removal, Thresholds

BRIEF = AUTOMATIC.model_copy(update={"close_after_seconds": 5})


def defended(defence=AUTOMATIC, **options):
    return DefendedHost(WEB, WEB_SYNS, QUERIES, PLAYERS, defence=defence, **options).settled(mature=True)


def names(host):
    return sorted(rule["name"] for rule in host.own_rules)


def test_where_it_is_off_it_only_suggests():
    host = defended(Defence()).live(4, NTP)
    assert (names(host), [rule["name"] for rule in host.suggested]) == ([], ["ntp-reflection"])


def test_it_follows_an_attack_that_changes_and_ends_its_rules_when_the_excess_has_gone():
    host = defended(BRIEF).live(3, NTP, SYN_FLOOD)
    assert (names(host), host.suggested) == (["ntp-reflection", "syn-flood"], [])
    assert host.attack.stopped_at - host.attack.started_at == pytest.approx(2, abs=0.1)
    assert names(host.live(2, NTP, JUNK)) == ["ntp-reflection", "syn-flood", "udp-port-9001"]
    # A flood that has moved once may move again.
    host.live(2, NTP, JUNK.at(30_000, dst_port=9002))
    assert share_stopped(host.own_rules, JUNK.at(30_000, dst_port=9003)) == 1
    assert "syn-flood" not in names(host.live(2, NTP))
    host.live(6)
    assert (names(host), host.attack.ended_at is not None) == ([], True)
    assert {rule.ending for rule in host.attack.rules} == {"its part of the attack has gone"}


def test_real_connections_do_not_keep_a_cookie_rule_alive():
    host = defended(BRIEF).live(3, SYN_FLOOD)
    assert (names(host), names(host.live(6))) == (["syn-flood"], [])


def test_an_ack_flood_that_joins_a_syn_flood_is_not_left_to_the_cookie_rule():
    host = defended().live(3, SYN_FLOOD).live(3, SYN_FLOOD, ACK_FLOOD)
    assert names(host) == ["out-of-state", "syn-flood"]
    assert host.passed_pps < 2000


def test_rules_stay_between_pulses():
    host = defended().live(3, NTP).live(20)
    assert host.live(1, NTP).passed_pps < 2000
    assert len(host.attack.rules) == 1


def test_suggestions_follow_a_change_at_once_and_hold_still_otherwise():
    host = defended(Defence()).live(3, JUNK)
    first = host.attack.suggestions
    assert host.live(5, JUNK).attack.suggestions is first
    assert [rule["name"] for rule in host.live(1, JUNK.at(30_000, dst_port=9002)).suggested] == [
        "udp-port-9002"
    ]
    host.live(1, JUNK.at(30_000, dst_port=9002), ACK_FLOOD)
    assert sorted(rule["name"] for rule in host.suggested) == ["out-of-state", "udp-port-9002"]


def test_a_vector_that_pauses_keeps_its_suggestion_for_a_while():
    host = defended(Defence()).live(3, NTP, SYN_FLOOD)
    both = host.suggested
    assert len(both) == 2
    assert host.live(2, SYN_FLOOD).suggested == both
    assert len(host.live(1, SYN_FLOOD, ACK_FLOOD).suggested) == 3
    assert [rule["name"] for rule in host.live(12, SYN_FLOOD).suggested] == ["syn-flood"]


@pytest.mark.parametrize("knows_state", [True, False], ids=["with state", "without"])
@pytest.mark.parametrize(("state", "draws"), [("established", 1), ("new", 0)], ids=["answered", "one way"])
def test_one_new_busy_peer_on_a_tunnels_port_gets_no_rule(state, draws, knows_state):
    tunnel = Stream(300, "established", draws=1, src="198.18.9.1", src_port=51820, dst_port=51820)
    host = DefendedHost(tunnel, defence=AUTOMATIC, listens=[(17, 51820)], knows_state=knows_state)
    peer = Stream(
        30_000, state, draws=draws, src="198.18.9.2", src_port=51820, dst_port=51820, payload=bytes(1400)
    )
    assert names(host.settled(mature=True).live(6, peer)) == []


def test_the_first_clients_of_an_idle_service_get_no_rule():
    logs = Stream(30_000, src=peers(10), dst_port=514, payload=b"<14>the same line")
    host = defended(listens=[(17, 514)]).live(6, logs)
    assert names(host) == []
    assert all("first clients" in suggestion.caution for suggestion in host.attack.suggestions)


def test_a_closed_ports_refusals_are_no_answers():
    flood = Stream(30_000, draws=1, dst_port=9001)
    refusals = Stream(30_000, src=HOST, dst=forged, protocol="icmp", icmp_type=3, icmp_code=3)
    answers = Stream(30_000, src=HOST, dst=forged, src_port=9001)
    assert names(defended(router=True).live(2, flood).live(2, flood, sends=[answers])) == []
    assert names(defended(router=True).live(2, flood).live(2, flood, sends=[refusals])) == ["udp-port-9001"]


def test_a_limit_is_applied_only_within_the_harm_that_is_allowed():
    flood = QUERIES.at(30_000, src=forged)
    assert names(defended().live(4, flood)) == []
    joins, more = Stream(8, draws=1, dst_port=27015), Stream(30_000, draws=1, dst_port=27015)
    lenient = Defence(automatic=Automation(max_harm=0.05))
    host = DefendedHost(PLAYERS, joins, QUERIES, defence=lenient).settled().live(4, flood, more)
    assert names(host) == ["limit-udp-flood-27015"]
    assert share_stopped(host.own_rules, PLAYERS, more) == 0


def test_in_observe_mode_it_drops_nothing_and_the_rule_stays_on_offer():
    host = defended(Defence(automatic=Automation(mode="observe"))).live(40, NTP)
    assert [(rule["name"], rule["mode"]) for rule in host.own_rules] == [("ntp-reflection", "observe")]
    assert (host.stopped_pps, len(host.suggested), len(host.attack.rules)) == (0, 1, 1)


def test_what_a_person_removed_stays_removed_also_after_a_restart():
    host = defended().live(3, NTP)
    removal = Removal(attack=host.attack.id, rule=host.own_rules[0])
    host.defence = AUTOMATIC.model_copy(update={"removed": [removal]})
    assert names(host.live(3, NTP)) == []
    saved = [Account.model_validate_json(account.model_dump_json()) for account in host.defender.accounts]
    host.defender = Defender(Profile.load(host.defender.profile.dump()), saved)
    assert names(host.live(3, NTP, SYN_FLOOD)) == ["syn-flood"]
    assert "removed" in host.attack.suggestions[0].caution


def test_a_rule_that_drops_established_traffic_is_withdrawn_for_one_that_does_not():
    host = defended(knows_state=False).live(3, JUNK)
    assert "state" not in host.own_rules[0]["match"]
    host.knows_state = True
    talk = Stream(1000, "established", src="198.18.9.1", dst_port=9001)
    host.live(3, JUNK, talk)
    assert host.attack.rules[0].ending == "it dropped established traffic"
    assert (share_stopped(host.own_rules, JUNK), share_stopped(host.own_rules, talk)) == (1, 0)


def test_a_closed_port_is_opened_again_when_a_service_starts_on_it():
    flood = Stream(30_000, payload=sized(10, 1000))
    host = defended().live(3, flood)
    host.host = host.host.__class__(host.host.addresses, {*host.host.listeners, (17, 5000)}, False)
    host.live(2, flood)
    assert host.attack.rules[0].ending == "a service now listens on port 5000"
    assert share_stopped(host.own_rules, Stream(10, dst_port=5000)) == 0
    assert share_stopped(host.own_rules, flood) >= 0.99


@pytest.mark.parametrize("factor", [5, None])
def test_traffic_that_is_called_normal_opens_nothing_more(factor):
    host = defended(AUTOMATIC.model_copy(update={"thresholds": Thresholds(baseline_factor=factor)})).live(
        4, JUNK
    )
    host.defence = host.defence.model_copy(update={"dismissed": {host.attack.id: True}})
    assert (names(host.live(40, JUNK)), host.attack.ended_at is not None) == ([], True)
    assert len(host.live(3, JUNK, NTP).attacks) == 2


def test_an_attack_that_outlasts_its_incident_is_another_and_keeps_its_rules():
    host = defended().live(3, NTP)
    host.defence = AUTOMATIC.model_copy(update={"dismissed": {host.attack.id: False}})
    assert host.live(1, NTP).passed_pps < 2000
    new, old = host.attacks
    assert (old.ended_at is not None, list(new.vectors), len(new.live_rules)) == (True, ["ntp_reflection"], 1)


def test_an_ended_attack_is_kept_with_its_evidence_until_the_server_has_stored_it():
    host = defended(BRIEF).live(5, NTP).live(6)
    (account,) = host.defender.accounts
    report = AttackReport.model_validate_json(account.report().model_dump_json())
    assert (report.moments[0].attack != [], report.moments[-1].normal != [], len(report.points)) == (
        True,
        True,
        9,
    )
    victim = report.victims[HOST]
    assert (victim.passed_packets, victim.stopped_packets) == pytest.approx((120_000, 180_000), rel=0.05)
    host.defender.stored(AttackStored(id=report.attack.id, sequence=report.sequence - 1, last_point=host.now))
    assert (host.defender.accounts, account.points) == ([account], [])
    host.defender.stored(AttackStored(id=report.attack.id, sequence=report.sequence))
    assert host.attacks == []


@pytest.mark.parametrize("seed", range(12))
def test_no_mix_of_packets_breaks_it(seed):
    rng, defender = random.Random(seed), Defender(Profile())
    host = DefendedHost().host
    for second in range(14):
        if second % 3 == 0:
            shapes = [
                (random_frame(rng), rng.choice(["new", "invalid", "established", None])) for _ in range(6)
            ]
        weight, verdicts = 1 if second < 6 else 1000, ["passed"] * 5 + ["dropped", "answered"]
        frames = [
            FrameSample(f[:128], len(f), weight, rng.choice(verdicts), s)
            for f, s in rng.choices(shapes, k=200)
        ]
        defender.obey(Defence(automatic=Automation(max_harm=0.5)), (), second)
        defender.see(Window(second, 1, frames, host))
    assert defender.accounts
    for account in defender.accounts:
        AttackReport.model_validate_json(account.report().model_dump_json())
