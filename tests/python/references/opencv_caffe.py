"""Runs a Caffe model in OpenCV 4: PROTOTXT INPUTS.npz OUTPUTS.npz CAFFEMODEL BLOB..."""

import sys
from pathlib import Path

import cv2
import numpy as np

prototxt, inputs, outputs, caffemodel, *blobs = sys.argv[1:]
net = cv2.dnn.readNetFromCaffe(prototxt, caffemodel if Path(caffemodel).exists() else "")
net.enableWinograd(False)
for name, array in np.load(inputs).items():
    net.setInput(array, name)
np.savez(outputs, *net.forward(blobs))
