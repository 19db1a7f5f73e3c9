# The deployments of one model, for a work pool. `adcore serve` needs none of this.
#
#   ADCORE_CONFIG=/config/adcore.toml prefect deploy --all --no-prompt --prefect-file deploy/prefect.yaml
#
# The worker has adcore installed and can read the config, so there is no code to pull.
name: adcore
pull:
  - prefect.deployments.steps.set_working_directory:
      directory: .

definitions:
  model: &model
    parameters:
      config: "{{ $ADCORE_CONFIG }}"
    work_pool:
      name: adcore

deployments:
  - <<: *model
    name: ctr-nightly
    entrypoint: adcore.flows.nightly:night
    schedules:
      - cron: "0 4 * * *"
        timezone: UTC  # the same as logs.timezone
  # To update daily and retrain weekly, schedule this one with "0 4 * * mon-sat" and the one above with "0 4 * * sun".
  - <<: *model
    name: ctr-update
    entrypoint: adcore.flows.nightly:update
  # To update by the hour, schedule this one with "10 * * * *".
  - <<: *model
    name: ctr-hourly
    entrypoint: adcore.flows.nightly:hourly
  - <<: *model
    name: ctr-backfill
    entrypoint: adcore.flows.backfill:backfill
  - <<: *model
    name: ctr-accept
    entrypoint: adcore.flows.accept:accept
  - <<: *model
    name: ctr-rollback
    entrypoint: adcore.flows.rollback:rollback
  - <<: *model
    name: ctr-resume
    entrypoint: adcore.flows.rollback:resume
