version: 1
description: Every kind of flood at once, beside real clients.
streams:
  - {name: clients, kind: clients, rate: 20, duration: 10s}
  - {name: udp, kind: udp, dst_port: 9000, length: 64-1400, rate: 5000, duration: 10s}
  - {name: udp-ipv6, kind: udp, family: ipv6, dst_port: 9000, rate: 5000, duration: 10s}
  - {name: syn, kind: syn, rate: 5000, duration: 10s}
  - {name: ack, kind: ack, rate: 2000, duration: 10s}
  - {name: syn-ack, kind: syn_ack, src_port: 443, dst_port: 1024-65535, rate: 2000, duration: 10s}
  - {name: icmp, kind: icmp, rate: 2000, duration: 10s}
  - {name: ntp, kind: reflection, service: ntp, rate: 2000, duration: 10s}
  - {name: fragments, kind: fragments, rate: 1000, duration: 10s}
