# ProtoNet-Fix, the meta-training of P>M>F and SHA: 100 epochs of 600 five-way episodes.
#   rayfsl metatrain --config jobs/training/protonet_fix.yaml --data-root DATA --out OUT
job: metatrain
data: imagenet-1k:imagenet-1k
validation: imagenet-mnc@val:imagenet-21k
method: protonet-fix
backbone: vit_small_patch16_224.dino
image_size: 224
epochs: 100
episodes: 600
augment: {min_area: 0.05}
