// Times OpenCV's DPM cascade on one thread: cv_dpm MODEL.xml PICTURE prints milliseconds.
#include <chrono>
#include <iostream>
#include <opencv2/dpm.hpp>
#include <opencv2/imgcodecs.hpp>

int main(int, char **arguments) {
    cv::setNumThreads(1);
    auto detector = cv::dpm::DPMDetector::create({arguments[1]});
    cv::Mat picture = cv::imread(arguments[2]);
    std::vector<cv::dpm::DPMDetector::ObjectDetection> found;
    cv::Mat spare = picture.clone();  // Detecting converts the picture in place.
    detector->detect(spare, found);   // A first call also pays for starting the library.
    auto began = std::chrono::steady_clock::now();
    detector->detect(picture, found);
    std::chrono::duration<double, std::milli> taken = std::chrono::steady_clock::now() - began;
    std::cout << taken.count() << "\n";
}
