# A small search over SHA's weight and learning rate: on half of Omniglot's classes, reported on the other half.
#   rayfsl tune --config jobs/tune_sha.yaml --data-root DATA --out OUT
job: tune
targets: [omniglot]
backbone: resnet18.a1_in1k
image_size: 64
strategy: sha-cpcc
ways: 20
shots: 1
queries: 5
episodes: 9
trials: 12
finetune: {steps: 5}
space:
  finetune.cpcc_weight: {low: 0.01, high: 10, log: true}
  finetune.learning_rate: {low: 1e-5, high: 3e-2, log: true}
