# Replicas give the same figures, so scrape one address: a load balancer's, or a single server's.
scrape_configs:
  - job_name: floodwall
    scrape_interval: 15s
    scheme: https
    authorization:
      credentials_file: floodwall-token
    # Only for a server that issued its own certificate.
    tls_config:
      ca_file: floodwall-ca.pem
    static_configs:
      - targets: ["floodwall.example.org:8443"]

rule_files:
  - alerts.yml
