version: 1
name: only-these-services
description: Passes the host's own conversations and the ports that you list, and drops the rest. List every service that the host offers.
hosts: {role: web}
# It ends the walk for every packet, so other policies must come first.
priority: 1000
rules:
  # This comes first, so that no socket is searched for these datagrams.
  - name: udp-services
    description: A service that gets fragmented requests also needs a rule that passes later UDP fragments
    match: {protocol: udp, dst_port: 443}
    action: pass
  - name: established
    description: Replies to the host, and connections that are already open
    match: {state: established}
    action: pass
  - name: tcp-services
    match: {protocol: tcp, dst_port: [22, 80, 443], state: new}
    action: pass
  - name: pings
    match: {protocol: [icmp, icmpv6], icmp_type: [8, 128]}
    action: pass
  - name: local-multicast
    description: VRRP, OSPF and the like. No router forwards these groups
    match: {dst: [224.0.0.0/24, "ff02::/16"]}
    action: pass
  - name: the-rest
    description: It names the states, so that it cannot run on a host that does not know what is established
    match: {state: [new, invalid]}
    action: drop
tests:
  - {name: a new SSH connection, packet: {dst_port: 22}, verdict: pass}
  - {name: a QUIC client, packet: {protocol: udp, dst_port: 443}, verdict: pass}
  - {name: an HTTPS reply, packet: {src_port: 443, tcp_flags: [syn, ack], state: established}, verdict: pass}
  - {name: an NTP reply, packet: {protocol: udp, src_port: 123, state: established}, verdict: pass}
  - {name: a ping, packet: {protocol: icmpv6}, verdict: pass}
  - {name: VRRP, packet: {dst: 224.0.0.18, protocol: vrrp}, verdict: pass}
  - {name: another port, packet: {dst_port: 3306}, verdict: drop}
  - {name: an ACK flood on a service, packet: {dst_port: 443, tcp_flags: [ack], state: invalid}, verdict: drop}
  - {name: DNS reflection, packet: {protocol: udp, src_port: 53}, verdict: drop}
  - {name: its fragments, packet: {protocol: udp, fragment: later}, verdict: drop}
