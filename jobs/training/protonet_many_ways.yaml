# SHA's ProtoNet, trained at the ways that it is tested at, with the rate scaled by them.
#   rayfsl metatrain --config jobs/training/protonet_many_ways.yaml --data-root DATA --out OUT
job: metatrain
data: imagenet-1k:imagenet-1k
validation: imagenet-mnc@val:imagenet-21k
method: protonet
metric: cosine
ways: 160
backbone: vit_small_patch16_224.dino
image_size: 224
epochs: 100
episodes: 600
chunk_size: 256
augment: {min_area: 0.05}
