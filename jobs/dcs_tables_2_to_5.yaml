# Every column of the DCS paper's Tables 2 to 5: train its five models, route each on its own metrics, and compare.
#   rayfsl chain --config jobs/dcs_tables_2_to_5.yaml --data-root DATA --out OUT
# In OUT/tables, rfs/dcs is RFS++, deepbdc/dcs is DeepBDC++ and frn/dcs is FRN++. It needs GPUs.
job: chain
defaults:
  run: {config: dcs_paper_targets.yaml, image_size: 84}
stages:
  baseline-weights: {job: pretrain, config: training/baseline.yaml}
  rfs-weights: {job: pretrain, config: training/rfs.yaml}
  deepbdc-weights: {job: pretrain, config: training/deepbdc.yaml}
  frn-pretraining: {job: pretrain, config: training/frn_pretraining.yaml}
  frn-weights: {job: metatrain, config: training/frn.yaml, backbone: "stage:frn-pretraining"}
  protonet-weights: {job: metatrain, config: training/protonet.yaml, backbone: "stage:baseline-weights"}

  rfs: {job: run, backbone: "stage:rfs-weights", strategies: [lr, cim, near, far, dcs]}
  protonet: {job: run, backbone: "stage:protonet-weights", strategies: [protonet]}
  baseline: {job: run, backbone: "stage:baseline-weights", strategies: [baseline]}
  deepbdc: {job: run, backbone: "stage:deepbdc-weights", strategies: [deepbdc, dcs]}
  frn: {job: run, backbone: "stage:frn-weights", strategies: [frn, dcs]}
  tables: {job: compare, paper: dcs, runs: ["stage:rfs", "stage:protonet", "stage:baseline", "stage:deepbdc", "stage:frn"]}
