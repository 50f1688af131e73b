cmake_minimum_required(VERSION 3.18...4.0)
project(embedding LANGUAGES CXX)

find_package(sacpp REQUIRED)
add_executable(embedding main.cpp)
target_link_libraries(embedding PRIVATE sacpp::sacpp)
