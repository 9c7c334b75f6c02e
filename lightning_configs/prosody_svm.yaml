# Hand-crafted features: statistics of MFCCs, pitch, energy and voice quality, then a linear SVM. Nothing is downloaded.
# Try --model.layer_pooling.components 50, .select 50 or .equalise true.
model:
  encoder:
    class_path: ssl_ser.encoders.engineered.Prosody
  trim_silence: true
  layer_pooling: ssl_ser.models.layer_pooling.FittedFeatures
  objectives:
    emotion:
      class_path: ssl_ser.objectives.LinearSvm
      init_args: {penalty: 1.0}
