# A site: its cameras and its review desk. With site.toml in ./site, readable by user 10001:
#   docker compose up -d && docker compose logs    # the log has the link that makes the first account
name: stillyou

services:
  stillyou:
    build:
      context: ..
      dockerfile: docker/Dockerfile
      target: cpu  # or gpu, together with "gpus: all"
    command: [watch, --config, /etc/stillyou/site.toml, --serve, --host, 0.0.0.0, --port, "8470"]
    ports:
      - 127.0.0.1:8470:8470  # once [desk] has a certificate, 8470:8470 opens it to the network
    volumes:
      - ./site:/etc/stillyou:ro
      - data:/data
      - cache:/cache
      - backups:/backups  # docker compose exec stillyou stillyou backup create /backups/NAME.db
    tmpfs:
      - /tmp
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    init: true
    restart: unless-stopped
    stop_grace_period: 40s  # sightings wait 20 s for a locked gallery

volumes:
  data:
  cache:
  backups:
