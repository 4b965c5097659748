// What cv::dpm finds: PROGRAM MODEL.xml WIDTH HEIGHT takes BGR bytes, and prints a row an object.
#include <cstdio>
#include <cstdlib>
#include <opencv2/dpm.hpp>

int main(int, char **arguments) {
    cv::setNumThreads(1);
    cv::Mat picture(std::atoi(arguments[3]), std::atoi(arguments[2]), CV_8UC3);
    if (std::fread(picture.data, 3, picture.total(), stdin) != picture.total()) return 1;
    std::vector<cv::dpm::DPMDetector::ObjectDetection> found;
    cv::dpm::DPMDetector::create({arguments[1]})->detect(picture, found);
    for (const auto &object : found) {
        const cv::Rect &box = object.rect;
        std::printf("%d %d %d %d %.6f\n", box.x, box.y, box.br().x, box.br().y, object.score);
    }
}
