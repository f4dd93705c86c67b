# The frozen methods on Omniglot, from 5 ways to every class that is large enough.
#   rayfsl manyway --config jobs/omniglot_frozen.yaml --data-root DATA --out OUT
job: manyway
targets: [omniglot]
backbone: resnet18.a1_in1k
image_size: 112
methods: [simpleshot, protonet, auto]
ways: [5, 20, 80, 160, 320, 640, 1280, all]
shots: [1, 5]
