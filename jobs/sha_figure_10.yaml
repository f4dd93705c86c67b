# SHA's ablations: without the Z-score, and without pretraining. It needs many GPUs.
#   rayfsl chain --config jobs/sha_figure_10.yaml --data-root DATA --out OUT
job: chain
defaults:
  metatrain: {config: training/protonet_fix.yaml}
stages:
  pretrained: {job: metatrain}
  scratch: {job: metatrain, from_scratch: true, learning_rate: 1e-4}  # Adam; the paper gives no rate
  figure:
    job: manyway
    config: sha_protocol.yaml
    methods:
      - sha-cpcc=stage:pretrained
      - {name: no Z-score, method: sha-cpcc, backbone: "stage:pretrained", finetune: {zscore: false}}
      - {name: no pretraining, method: sha-cpcc, backbone: "stage:scratch"}
