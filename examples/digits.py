"""Classify the UCI handwritten digits (Alpaydin and Kaynak), which ship with scikit-learn."""

from sklearn.datasets import load_digits

import numbaknn as nk

images, labels = load_digits(return_X_y=True)
X_train, y_train, X, y = images[:1500], labels[:1500], images[1500:], labels[1500:]

distances, indices = nk.knn(X[0], X_train, k=3)
print(f"The first test image is a {y[0]}. Its nearest training images are {y_train[indices]},")
print(f"at distances {distances.round(1)}.")

predicted = nk.classify(X, X_train, y_train, k=3)
print(f"Accuracy on {len(X)} test images: {(predicted == y).mean():.4f}")
