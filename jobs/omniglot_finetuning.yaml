# Every fine-tuning method at the SHA paper's rate and at a larger one, small enough for two cores.
#   rayfsl manyway --config jobs/omniglot_finetuning.yaml --data-root DATA --out OUT
# The larger rates were chosen on drawn symbols, not on Omniglot.
job: manyway
targets: [omniglot]
backbone: vit_small_patch16_224.dino
image_size: 112
ways: 20
shots: 1
episodes: 20
finetune:
  steps: 10
  learning_rate: 1e-6
methods:
  - simpleshot
  - auto
  - baseline
  - pmf
  - sha-cpcc
  - sha-triplet
  - {name: baseline 1e-5, method: baseline, finetune: {learning_rate: 1e-5}}
  - {name: pmf 1e-5, method: pmf, finetune: {learning_rate: 1e-5}}
  - {name: pmf+auto 1e-5, method: pmf+auto, finetune: {learning_rate: 1e-5}}
  - {name: sha-cpcc 1e-4, method: sha-cpcc, finetune: {learning_rate: 1e-4}}
  - {name: sha-triplet 1e-4, method: sha-triplet, finetune: {learning_rate: 1e-4}}
  # SHA's optimiser and rate without its Z-score and hierarchy, which shows what those add.
  - {name: pmf sgd 1e-4, method: pmf, finetune: {learning_rate: 1e-4, optimiser: sgd}}
